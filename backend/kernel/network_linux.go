package kernel

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/sys"
)

// Network has package net open each socket, and then takes its descriptor out of Go's
// poller. Its methods are those of [backend.Network], and are goroutine-safe.
type Network struct{}

var _ interface {
	backend.Network
	backend.Connector
	backend.Splicer
} = Network{}

// HasInput is [backend.Backend.HasInput] for input that is still in the socket. It is
// goroutine-safe.
func HasInput(fd int32) bool { return sys.Readable(fd) }

// Dial implements [backend.Network]. It is goroutine-safe.
func (Network) Dial(ctx context.Context, network, address string, resolver *net.Resolver, options backend.Options) (backend.Stream, error) {
	dialer := net.Dialer{Resolver: resolver, KeepAlive: -1, Control: control(options)}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return backend.Stream{}, err
	}
	if tcp, ok := conn.(*net.TCPConn); ok && !options.NoDelay {
		_ = tcp.SetNoDelay(false) // package net has just set it, so it cannot fail
	}
	return takeStream(conn)
}

// Adopt implements [backend.Network]. It is goroutine-safe.
func (Network) Adopt(conn net.Conn, options backend.Options) (backend.Stream, error) {
	sys.ExpectAnyOption()
	stream, err := takeStream(conn)
	if err != nil {
		return stream, err
	}
	if err := configure(stream.FD, !stream.Local.IsUnix(), options); err != nil {
		sys.Close(stream.FD)
		return backend.Stream{}, err
	}
	return stream, nil
}

func takeStream(conn net.Conn) (backend.Stream, error) {
	fd, err := takeOver(conn)
	if err != nil {
		return backend.Stream{}, err
	}
	stream := backend.Stream{FD: fd, Local: backend.AddressOf(conn.LocalAddr()), Peer: backend.AddressOf(conn.RemoteAddr())}
	if !stream.Local.IsUnix() && stream.Peer.IsUnix() { // net.FileConn met a connection that was already reset
		stream.Peer.IP = sys.FormerPeer(fd)
	}
	return stream, nil
}

// takeOver moves a socket of package net out of Go's poller. It closes the original,
// also on failure.
func takeOver(socket io.Closer) (int32, error) {
	defer socket.Close() // the copy keeps the socket open
	switch s := socket.(type) {
	case *net.UnixListener:
		s.SetUnlinkOnClose(false)
	case *net.TCPListener, *net.TCPConn, *net.UnixConn, *net.UDPConn:
	default:
		return -1, fmt.Errorf("cannot adopt a %T: it is not a socket of package net", socket)
	}
	return sys.DuplicateOf(socket.(syscall.Conn))
}

// control has package net apply the options before it binds or connects.
func control(options backend.Options) func(network, address string, raw syscall.RawConn) error {
	return func(network, _ string, raw syscall.RawConn) error {
		return sys.Control(raw, func(fd uintptr) error { return configure(int32(fd), strings.HasPrefix(network, "tcp"), options) })
	}
}

func configure(fd int32, tcp bool, options backend.Options) error {
	if err := sys.Configure(fd, tcp, options); err != nil || options.Control == nil {
		return err
	}
	return Network{}.Control(fd, options.Control)
}

// SendNow implements [backend.Network]. It is goroutine-safe.
func (Network) SendNow(fd int32, first, second []byte) (int, syscall.Errno) {
	return sys.SendPair(fd, first, second)
}

// Unacknowledged implements [backend.Network]. It is goroutine-safe.
func (Network) Unacknowledged(fd int32) int { return sys.Unacknowledged(fd) }

// CloseWrite implements [backend.Network]. It is goroutine-safe.
func (Network) CloseWrite(fd int32) syscall.Errno { return sys.CloseWrite(fd) }

// ResetOnClose implements [backend.Network]. It is goroutine-safe.
func (Network) ResetOnClose(fd int32) { sys.ResetOnClose(fd) }

// Control implements [backend.Network]. It is goroutine-safe.
func (Network) Control(fd int32, fn func(fd uintptr) error) error {
	sys.ExpectAnyOption()
	return fn(uintptr(fd))
}

// Close implements [backend.Network]. It is goroutine-safe.
func (Network) Close(fd int32) { sys.Close(fd) }
