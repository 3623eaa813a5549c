package backend

import (
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"
)

// A Network opens the sockets of one kind of backend, and makes the calls on them that
// have no event. It outlives any one backend, since a rebuild keeps the sockets.
//
// Its methods are goroutine-safe. Only those that listen or dial, and SendFile, may wait.
// Networks and addresses are written as for package net.
type Network interface {
	PacketNetwork
	// Watch returns a handle on any descriptor that can be polled, and changes nothing
	// about it. A network that has none fails with errors.ErrUnsupported.
	Watch(source syscall.RawConn) (Descriptor, error)

	// Listen opens a TCP or Unix listener.
	Listen(network, address string, options Options) (Listener, error)
	// Serve takes over a listener of package net, and leaves a Unix socket's file in
	// place. The caller may not use it again, also after a failure.
	Serve(listener net.Listener, options Options) (Listener, error)
	// Dial connects by the rules of net.Dialer. The resolver may be nil.
	Dial(ctx context.Context, network, address string, resolver *net.Resolver, options Options) (Stream, error)
	// Adopt is Serve for a connection.
	Adopt(conn net.Conn, options Options) (Stream, error)

	// SendNow writes first and then second, as far as the stream has room. It is not
	// called while a Send is queued, and reports as that does.
	SendNow(fd int32, first, second []byte) (int, syscall.Errno)
	// KeepFile returns a handle that stays valid when file is closed.
	KeepFile(file *os.File) (File, error)
	// SendFile is SendNow for up to size bytes of a file, and may wait for the disk.
	// Zero bytes and no error mean that the file has ended.
	SendFile(fd int32, file File, offset int64, size int) (int, syscall.Errno)
	// Unacknowledged returns how much of what was sent the peer has yet to take, or
	// zero if the socket cannot tell.
	Unacknowledged(fd int32) int
	// CloseWrite sends FIN after what was sent.
	CloseWrite(fd int32) syscall.Errno
	// ResetOnClose makes closing the stream drop what is unsent, and reset it.
	ResetOnClose(fd int32)
	// Control calls fn with the system's own descriptor.
	Control(fd int32, fn func(fd uintptr) error) error
	// Close closes a socket that no backend has been given.
	Close(fd int32)
}

// Options are socket options. A zero size or duration leaves the system's own, except
// that a zero KeepAlive is off. Those of TCP apply to nothing else.
type Options struct {
	NoDelay, ReusePort        bool
	KeepAlive, UserTimeout    time.Duration
	ReceiveBuffer, SendBuffer int
	// Control, if set, is called after the others have been applied.
	Control func(fd uintptr) error
}

// A Listener yields connections that have its options. One goroutine calls Accept and
// Close; the other methods are goroutine-safe.
type Listener interface {
	// Accept waits for a connection.
	Accept() (Stream, error)
	// Drain ends the waiting. Accept then yields the clients that are already queued,
	// and net.ErrClosed once there are none.
	Drain()
	// Addr returns the address that it listens on.
	Addr() net.Addr
	// Copy returns another handle on the same socket.
	Copy() (net.Listener, error)
	// Close closes this handle, and leaves a Unix socket's file in place.
	Close() error
}

// A Stream is a connected socket that has not been given to a backend yet.
type Stream struct {
	FD          int32
	Local, Peer Address
}

// An Address is one end of a stream: an IP address and port, or else a Unix name.
type Address struct {
	IP   netip.AddrPort
	Name string
}

// AddressOf converts an address of package net, which may be nil. It is goroutine-safe.
func AddressOf(addr net.Addr) Address {
	if unix, isUnix := addr.(*net.UnixAddr); addr == nil || isUnix && unix == nil {
		return Address{}
	}
	if tcp, ok := addr.(*net.TCPAddr); ok {
		ip := tcp.AddrPort()
		return Address{IP: netip.AddrPortFrom(ip.Addr().Unmap(), ip.Port())}
	}
	return Address{Name: addr.String()}
}

// IsUnix reports whether a is a Unix name. It is goroutine-safe.
func (a Address) IsUnix() bool { return !a.IP.IsValid() }

// Addr returns a *net.TCPAddr or a *net.UnixAddr. It is goroutine-safe.
func (a Address) Addr() net.Addr {
	if a.IsUnix() {
		return &net.UnixAddr{Net: "unix", Name: a.Name}
	}
	return net.TCPAddrFromAddrPort(a.IP)
}

// A File is a regular file that is being sent. One goroutine at a time calls its methods.
// ReadAt may wait for the disk, and Close does not wait.
type File interface {
	io.ReaderAt
	io.Closer
}
