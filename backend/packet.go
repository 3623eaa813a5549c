package backend

import (
	"context"
	"net"
	"net/netip"
	"syscall"
)

// A PacketNetwork is the part of a [Network] that opens UDP sockets.
type PacketNetwork interface {
	// ListenPacket opens count sockets on one port, each of which gets all the datagrams
	// of some peers. Where a port cannot be shared it opens one. Unless the options say
	// ReusePort, the port must be free.
	ListenPacket(network, address string, count int, options Options) ([]PacketSocket, error)
	// DialPacket opens a socket that is connected to one peer.
	DialPacket(ctx context.Context, network, address string, options Options) (PacketSocket, error)
	// ServePacket takes over a socket, which the caller may not use again, also after a
	// failure.
	ServePacket(conn *net.UDPConn, options Options) (PacketSocket, error)
}

// A PacketSocket moves batches of datagrams. A backend takes it as a Lent [Socket], and
// says by Readable and Writable when to try again after EAGAIN.
//
// One goroutine calls Receive, Send and Close, which do not wait. The other methods are
// goroutine-safe, and fail with net.ErrClosed after Close.
type PacketSocket interface {
	// FD returns the value for [Socket.FD].
	FD() int32
	// Addrs returns the socket's own address, and its peer if it is connected.
	Addrs() (local, peer netip.AddrPort)

	// Receive returns some of the waiting datagrams, valid until the next call, or else
	// an error. Any error but EAGAIN, ENOMEM and ENOBUFS is about a datagram that was sent
	// earlier, such as ECONNREFUSED, and is reported once.
	Receive() ([]Datagram, syscall.Errno)
	// Send sends a bounded number of datagrams from the front and returns how many, or
	// else an error. The error is about the first, or about one that was sent earlier.
	Send([]Datagram) (int, syscall.Errno)

	// SetMembership joins or leaves a multicast group. A nil link is the system's choice.
	SetMembership(group netip.Addr, link *net.Interface, member bool) error
	// Copy returns another handle on the same socket.
	Copy() (net.PacketConn, error)
	Close()
}

// A Recycler is a [PacketSocket] that shares its receive buffers with other sockets.
type Recycler interface {
	// Recycle says that what Receive returned is no longer needed. The goroutine that
	// calls Receive calls it, and it does not wait.
	Recycle()
}

// A Datagram is one message, in or out. Its IPv4 addresses are not mapped to IPv6.
type Datagram struct {
	Data []byte
	// Peer is the sender or the receiver.
	Peer netip.AddrPort
	// Source is the address of this host to send it from, or to send its reply from. If it
	// is zero, the socket's address or the route decides.
	Source netip.Addr
	// Destination is where a received datagram was sent, as far as the socket can tell.
	Destination netip.Addr
	// ToMany is set if that was a broadcast or multicast address, in which case each
	// socket on the port has received it.
	ToMany bool
}
