// Package wire has what clients and servers must agree on: payloads, marker bytes and
// the certificate.
package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"time"
)

// Payload bytes are below 0x80, which leaves the others free to mean something.
// So no server needs state for each connection beyond its library's own. The
// Netty contestant has copies of these values.
const (
	EndOfMessage = 0x80 + iota // ends a Stream message, and acknowledges it
	ForWorker                  // starts the message that BesideWorker times
	JoinFirst                  // starts a new Broadcast audience
	Join                       // joins it
	Download                   // asks for a download
	StartTLS                   // asks for TLS, and agrees to it
)

// FrameHeader is the length of the length that starts a frame.
const FrameHeader = 4

// ErrWrongByte is the cause of a failed Check.
var ErrWrongByte = errors.New("wrong reply")

// Payload returns bytes that are random, but the same in every process.
func Payload(n int) []byte {
	p := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p) // never fails
	for i := range p {
		p[i] &= 0x7f
	}
	return p
}

// Check returns what is still wanted after got has arrived.
func Check(want, got []byte) ([]byte, error) {
	if bytes.HasPrefix(want, got) {
		return want[len(got):], nil
	}
	for i := range min(len(want), len(got)) {
		if got[i] != want[i] {
			return nil, fmt.Errorf("%w: byte %#02x in place of %#02x, %d before the end", ErrWrongByte, got[i], want[i], len(want)-i)
		}
	}
	return nil, fmt.Errorf("%w: %d bytes too many", ErrWrongByte, len(got)-len(want))
}

// SetUpTimeout bounds each blocking step before a measurement.
const SetUpTimeout = 30 * time.Second

// Dial connects to "network://address". Closing a TCP connection resets it, or
// ports in TIME_WAIT would slow down later turns.
func Dial(url string) (net.Conn, error) {
	network, address, _ := strings.Cut(url, "://")
	conn, err := net.Dial(network, address)
	if err != nil {
		return nil, err
	}
	// These fail only on a closed connection.
	_ = conn.SetDeadline(time.Now().Add(SetUpTimeout))
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	return conn, nil
}

// EchoOnce sends a message and expects it back.
func EchoOnce(conn io.ReadWriter, message []byte) error {
	if _, err := conn.Write(message); err != nil {
		return err
	}
	return Expect(conn, message)
}

// Expect reads as many bytes as want has, and checks them.
func Expect(r io.Reader, want []byte) error {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil {
		return err
	}
	_, err := Check(want, got)
	return err
}
