package kernel

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/sys"
)

// A listener waits in Go's poller, and accepts descriptors that never enter it.
type listener struct {
	fd      int32
	file    *os.File // owns fd
	raw     syscall.RawConn
	addr    net.Addr
	local   backend.Address
	options backend.Options

	// inherits says that a connection arrives with the options that its listener has then.
	// A TCP one does, and a Unix or Multipath one does not.
	inherits bool
	// hasEarlyClients says that the queue may hold clients from before the options were set.
	hasEarlyClients bool
}

// Listen implements [backend.Network]. It is goroutine-safe.
func (Network) Listen(network, address string, options backend.Options) (backend.Listener, error) {
	config := net.ListenConfig{Control: control(options)}
	config.SetMultipathTCP(false) // slower, and it lacks some options
	opened, err := config.Listen(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	l, err := newListener(opened, options)
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Serve implements [backend.Network]. It is goroutine-safe.
func (Network) Serve(opened net.Listener, options backend.Options) (backend.Listener, error) {
	sys.ExpectAnyOption()
	l, err := newListener(opened, options)
	if err != nil {
		return nil, err
	}
	if err := configure(l.fd, !l.local.IsUnix(), options); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	l.hasEarlyClients = true
	return l, nil
}

func newListener(opened net.Listener, options backend.Options) (*listener, error) {
	fd, err := takeOver(opened)
	if err != nil {
		return nil, err
	}
	// Go's poller takes only a non-blocking descriptor, and a copy may have changed that.
	_ = syscall.SetNonblock(int(fd), true) // it cannot fail on an open socket
	l := &listener{fd: fd, file: os.NewFile(uintptr(fd), "listener"), addr: opened.Addr(), options: options}
	l.local = backend.AddressOf(l.addr)
	if l.local.IsUnix() {
		l.options.Control = nil
	} else {
		l.inherits = !sys.IsMultipath(fd)
	}
	if l.raw, err = l.file.SyscallConn(); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Accept looks before it accepts, since any process with a copy of the socket can make
// it blocking.
func (l *listener) Accept() (backend.Stream, error) {
	for {
		if err := l.raw.Read(l.hasClient); err != nil && !l.hasClient(0) {
			return backend.Stream{}, net.ErrClosed
		}
		fd, peer, errno := sys.AcceptFrom(l.fd)
		switch errno {
		case 0:
			return l.stream(fd, peer), nil
		case syscall.EAGAIN, syscall.EINTR, syscall.ECONNABORTED:
		default:
			return backend.Stream{}, os.NewSyscallError("accept4", errno)
		}
	}
}

func (l *listener) hasClient(uintptr) bool {
	waiting := sys.Readable(l.fd)
	l.hasEarlyClients = l.hasEarlyClients && waiting
	return waiting
}

func (l *listener) stream(fd int32, peer backend.Address) backend.Stream {
	if !l.inherits || l.hasEarlyClients {
		_ = configure(fd, !l.local.IsUnix(), l.options) // only an option for listeners fails here
	}
	local := l.local
	if local.IP.Addr().IsUnspecified() {
		local.IP = sys.LocalAddress(fd)
	}
	return backend.Stream{FD: fd, Local: local, Peer: peer}
}

func (l *listener) Drain() {
	_ = l.file.SetReadDeadline(time.Unix(1, 0)) // it fails only once the listener is closed
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Copy() (net.Listener, error) {
	sys.ExpectAnyOption()
	return net.FileListener(l.file)
}

func (l *listener) Close() error { return l.file.Close() }
