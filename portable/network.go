package portable

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/posix"
	"github.com/fairloop/fairloop/internal/sys"
)

// A System opens sockets, as package net does. Its methods are goroutine-safe, and may
// wait. Each applies the options that must come before a bind or a connect.
//
// Its sockets have the addresses of package net: *net.TCPAddr, *net.UDPAddr or
// *net.UnixAddr. A stream needs a CloseWrite method to be half-closed, and a SetLinger
// method to be reset.
type System interface {
	Listen(network, address string, options backend.Options) (net.Listener, error)
	ListenPacket(network, address string, options backend.Options) (net.PacketConn, error)
	// Dial of a UDP network returns a connection that is a net.PacketConn too.
	Dial(ctx context.Context, network, address string, resolver *net.Resolver, options backend.Options) (net.Conn, error)
	// TakeOver returns the handle to use in place of a socket that was opened
	// elsewhere. The caller has no further use for socket, also after a failure.
	TakeOver(socket io.Closer) (io.Closer, error)
}

// A network is the [backend.Network] of a System. Its descriptors are keys of a map.
type network struct {
	system System

	mu      sync.RWMutex
	sockets map[int32]*socket
	last    int32
}

func newNetwork(system System) *network {
	return &network{system: system, sockets: map[int32]*socket{}}
}

func (n *network) add(s *socket) int32 {
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		if n.last = n.last%math.MaxInt32 + 1; n.sockets[n.last] == nil {
			n.sockets[n.last] = s
			return n.last
		}
	}
}

func (n *network) find(fd int32) *socket {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.sockets[fd]
}

func (n *network) remove(fd int32) *socket {
	n.mu.Lock()
	defer n.mu.Unlock()
	defer delete(n.sockets, fd)
	return n.sockets[fd]
}

func (n *network) Dial(ctx context.Context, network, address string, resolver *net.Resolver, options backend.Options) (backend.Stream, error) {
	conn, err := n.system.Dial(ctx, network, address, resolver, options)
	if err != nil {
		return backend.Stream{}, err
	}
	if err := tune(conn, options); err != nil {
		return backend.Stream{}, errors.Join(err, conn.Close())
	}
	return n.open(conn)
}

func (n *network) Adopt(original net.Conn, options backend.Options) (backend.Stream, error) {
	taken, err := n.system.TakeOver(original)
	if err != nil {
		return backend.Stream{}, err
	}
	conn := taken.(net.Conn)
	if err := errors.Join(tune(conn, options), configure(conn, conn.LocalAddr(), options)); err != nil {
		return backend.Stream{}, errors.Join(err, conn.Close())
	}
	// A copy cannot learn the address of a peer that has gone.
	opened, err := n.open(conn)
	opened.Peer = backend.AddressOf(original.RemoteAddr())
	return opened, err
}

// open gives conn a descriptor, or closes it.
func (n *network) open(conn net.Conn) (backend.Stream, error) {
	s, direct := conn.(stream)
	if !direct {
		var err error
		if s, err = newStream(conn); err != nil {
			return backend.Stream{}, errors.Join(err, conn.Close())
		}
	}
	fd := n.add(&socket{pollable: s, stream: s, handle: conn})
	return backend.Stream{FD: fd, Local: backend.AddressOf(conn.LocalAddr()), Peer: backend.AddressOf(conn.RemoteAddr())}, nil
}

func (n *network) SendNow(fd int32, first, second []byte) (int, syscall.Errno) {
	s := n.find(fd)
	if s == nil {
		return 0, syscall.EBADF
	}
	s.pair = [2][]byte{first, second}
	defer clear(s.pair[:])
	return s.stream.WriteNow(s.pair[:])
}

func (n *network) send(fd int32, parts [][]byte) (int, syscall.Errno) {
	s := n.find(fd)
	if s == nil {
		return 0, syscall.EBADF
	}
	return s.stream.WriteNow(parts)
}

func (n *network) Unacknowledged(fd int32) int { return n.find(fd).stream.Unacknowledged() }

func (n *network) CloseWrite(fd int32) syscall.Errno { return errnoOf(n.find(fd).stream.CloseWrite()) }

func (n *network) ResetOnClose(fd int32) {
	_ = n.find(fd).stream.SetLinger(0) // it fails only once the peer has reset the stream
}

func (n *network) Control(fd int32, fn func(fd uintptr) error) error {
	raw, ok := rawOf(n.find(fd).handle)
	if !ok {
		return fmt.Errorf("portable: this socket has no descriptor: %w", errors.ErrUnsupported)
	}
	return sys.Control(raw, fn)
}

func (n *network) Close(fd int32) { n.close(fd) }

// close returns nil, or a channel that is closed once the socket has written its output.
func (n *network) close(fd int32) (written <-chan struct{}) {
	s := n.remove(fd)
	if s == nil {
		return nil
	}
	_ = s.stream.Close() // the descriptor is freed in any case
	if spooled, ok := s.stream.(interface{ writing() <-chan struct{} }); ok {
		return spooled.writing()
	}
	return nil
}

// readErrno is errnoOf for a read, where the end of the input is no failure.
func readErrno(err error) syscall.Errno {
	if errors.Is(err, io.EOF) {
		return 0
	}
	return errnoOf(err)
}

// errnoOf returns zero only for nil.
func errnoOf(err error) syscall.Errno {
	if err == nil {
		return 0
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return posix.Errno(errno)
	}
	return syscall.EIO
}
