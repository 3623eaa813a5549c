package portable

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/internal/posix"
)

// A System opens sockets, as package net does. Its methods are goroutine-safe, and may
// wait. Each applies the options that must come before a bind or a connect.
type System interface {
	Listen(network, address string, options backend.Options) (net.Listener, error)
	ListenPacket(network, address string, options backend.Options) (net.PacketConn, error)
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
	opened.Peer = addressOf(original.RemoteAddr())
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
	return backend.Stream{FD: fd, Local: addressOf(conn.LocalAddr()), Peer: addressOf(conn.RemoteAddr())}, nil
}

func addressOf(addr net.Addr) backend.Address {
	if unix, ok := addr.(*net.UnixAddr); addr == nil || ok && unix == nil {
		return backend.Address{}
	}
	return backend.AddressOf(addr)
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

// A file's last close frees its blocks if it has no name, which can take a second.
type file struct{ *os.File }

func (f file) Close() error {
	go func() { _ = f.File.Close() }() // it was only read
	return nil
}

func (*network) KeepFile(original *os.File) (backend.File, error) {
	kept, err := copyFile(original)
	if err != nil {
		return nil, err
	}
	return file{kept}, nil
}

func (n *network) SendFile(fd int32, f backend.File, offset int64, size int) (int, syscall.Errno) {
	size = min(size, buffer.MaxRead)
	block := buffer.Get(size)
	defer block.Release()
	read, err := f.ReadAt(block.Bytes[:size], offset)
	if read == 0 {
		return 0, errnoOf(err)
	}
	return n.SendNow(fd, nil, block.Bytes[:read])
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
	return control(raw, fn)
}

func (n *network) Close(fd int32) { n.close(fd) }

// close returns nil, or a channel that is closed once the socket has written its output.
func (n *network) close(fd int32) (written <-chan struct{}) {
	s := n.remove(fd)
	if s == nil {
		return nil
	}
	_ = s.stream.Close() // the descriptor is freed in any case
	if spooled, ok := s.stream.(interface{ lingering() <-chan struct{} }); ok {
		return spooled.lingering()
	}
	return nil
}

// errnoOf returns zero for nil and for the end of a stream.
func errnoOf(err error) syscall.Errno {
	if err == nil || errors.Is(err, io.EOF) {
		return 0
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return posix.Errno(errno)
	}
	return syscall.EIO
}
