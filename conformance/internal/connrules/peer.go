package connrules

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/internal/posix"
)

type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// A farEnd is the other side of a connection.
type farEnd struct {
	halfCloser
	s *scene
}

func (s *scene) farEnd(conn net.Conn, err error) *farEnd {
	s.Helper()
	require.NoError(s, err)
	s.Cleanup(func() { _ = conn.Close() }) // the test may have closed it
	require.NoError(s, conn.SetDeadline(time.Now().Add(looptest.Patience)))
	if tcp, ok := conn.(*net.TCPConn); ok && !rig.UnixSockets.Present() {
		require.NoError(s, errors.Join(tcp.SetReadBuffer(standInBuffer), tcp.SetWriteBuffer(standInBuffer/2)))
	}
	return &farEnd{conn.(halfCloser), s}
}

func (s *scene) connect(addr net.Addr) *farEnd {
	s.Helper()
	return s.farEnd(rig.Dial(addr.Network(), addr.String()))
}

func (s *scene) netListen(network string) net.Listener {
	listener := rig.RawListener(s, network)
	s.Cleanup(func() { _ = listener.Close() }) // the test may have closed it
	return listener
}

func (s *scene) accept(listener net.Listener) *farEnd {
	s.Helper()
	require.NoError(s, listener.(interface{ SetDeadline(time.Time) error }).SetDeadline(time.Now().Add(looptest.Patience)))
	return s.farEnd(listener.Accept())
}

// Read has the errors of Unix on every system.
func (p *farEnd) Read(data []byte) (int, error) {
	n, err := p.halfCloser.Read(data)
	return n, posix.Error(err)
}

func (p *farEnd) write(data []byte) error {
	_, err := p.Write(data)
	return posix.Error(err)
}

func (p *farEnd) say(text string) {
	p.s.Helper()
	require.NoError(p.s, p.write([]byte(text)))
}

// finish sends FIN.
func (p *farEnd) finish() { require.NoError(p.s, p.CloseWrite()) }

func (p *farEnd) hangUp() { require.NoError(p.s, p.Close()) }

// reset closes a TCP connection with RST.
func (p *farEnd) reset() {
	rig.Resets.Need(p.s)
	require.NoError(p.s, p.halfCloser.(interface{ SetLinger(int) error }).SetLinger(0))
	p.hangUp()
}

// match reads len(want) bytes and compares them. Any goroutine may call it.
func (p *farEnd) match(want []byte) error {
	chunk := make([]byte, min(len(want), 64*kib))
	for at := 0; at < len(want); {
		n, err := p.Read(chunk[:min(len(chunk), len(want)-at)])
		if err != nil {
			return fmt.Errorf("after %d of %d bytes: %w", at, len(want), err)
		}
		if !bytes.Equal(chunk[:n], want[at:at+n]) {
			return fmt.Errorf("from byte %d: got %.32q, want %.32q", at, chunk[:n], want[at:at+n])
		}
		at += n
	}
	return nil
}

func (p *farEnd) expect(want []byte) {
	p.s.Helper()
	require.NoError(p.s, p.match(want))
}

func (p *farEnd) hear(text string) {
	p.s.Helper()
	p.expect([]byte(text))
}

// ping checks a round trip through an echo.
func (p *farEnd) ping() {
	p.s.Helper()
	p.say("ping")
	p.hear("ping")
}

// echoes checks that data comes back whole while it is being sent.
func (p *farEnd) echoes(data []byte) {
	p.s.Helper()
	written := p.s.background(func() error { return p.write(data) })
	p.expect(data)
	require.NoError(p.s, written())
}

func (p *farEnd) expectEOF() {
	p.s.Helper()
	n, err := p.Read(make([]byte, 1))
	require.Zero(p.s, n, "bytes where the stream should end")
	require.ErrorIs(p.s, err, io.EOF)
}

func (p *farEnd) expectReset() {
	p.s.Helper()
	_, err := io.Copy(io.Discard, p)
	if err == nil && !rig.Resets.Present() {
		return // it has ended, which is all that shows here
	}
	require.ErrorIs(p.s, err, syscall.ECONNRESET)
}

// collect returns what has arrived, and whether the stream has ended behind it.
func (p *farEnd) collect() (arrived string, ended bool) {
	for chunk := make([]byte, kib); ; {
		n, errno := rig.ReadNow(p.halfCloser, chunk)
		if n == 0 {
			return arrived, errno != syscall.EAGAIN
		}
		arrived += string(chunk[:n])
	}
}

// fill sends the payload until the loop has stopped taking it, and returns how much
// went. It fails if the loop never stops.
func (p *farEnd) fill() (sent int) {
	p.s.Helper()
	for all, refusals := rig.Payload(rig.HugePayload()), 0; refusals < 2; {
		require.Less(p.s, sent, len(all), "the loop reads without end")
		if n, errno := rig.WriteNow(p.halfCloser, all[sent:]); n > 0 {
			sent, refusals = sent+n, 0
		} else {
			require.Equal(p.s, syscall.EAGAIN, errno)
			refusals++
			p.s.settle()
		}
	}
	return sent
}
