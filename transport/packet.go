package transport

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

// The largest UDP payloads.
const (
	maxDatagram4 = 65507
	maxDatagram6 = 65527
)

// A PacketHandler receives datagrams on a loop. A panic loses that datagram only.
// It can also implement [SendErrorHandler].
type PacketHandler interface {
	// OnPacket receives one whole datagram, valid only until it returns.
	OnPacket(c *PacketConn, data []byte, from netip.AddrPort)
}

// PacketHandlerFunc is a function as a [PacketHandler].
type PacketHandlerFunc func(c *PacketConn, data []byte, from netip.AddrPort)

// OnPacket calls f. It is goroutine-safe if f is.
func (f PacketHandlerFunc) OnPacket(c *PacketConn, data []byte, from netip.AddrPort) {
	f(c, data, from)
}

// A SendErrorHandler learns of datagrams that the kernel refused, or that the peer of a
// connected socket did, which are otherwise logged at debug level. The socket stays open.
type SendErrorHandler interface {
	OnSendError(c *PacketConn, to netip.AddrPort, err error)
}

// PacketConfig configures a UDP socket. The zero value works.
type PacketConfig struct {
	// MaxOutput bounds each socket's unsent datagrams, in bytes. The default is 4 MiB.
	MaxOutput int
	// ReusePort sets SO_REUSEPORT, to share the port with other sockets that have it.
	ReusePort bool
	// Socket's TCP options do not apply.
	Socket SocketOptions
}

func (config *PacketConfig) check(handler PacketHandler) error {
	if handler == nil {
		return errNilHandler
	}
	return cmp.Or(notNegative("MaxOutput", config.MaxOutput), config.Socket.check())
}

// A PacketConn is a UDP socket on a loop, which receives and sends in batches. When
// the loop shuts down, it closes after the connections and pool work have drained.
type PacketConn struct {
	loop        *loop.Loop
	handler     PacketHandler
	socket      backend.PacketSocket
	local, peer netip.AddrPort
	maxOutput   int
	role        packetRole
	done        chan struct{}

	mu             sync.Mutex
	queued         datagrams
	unsent         int // bytes, in queued and sending
	flushRequested bool
	closeAsked     bool
	writesShut     bool

	packetIO
}

// Addr returns the socket's address, with the real port. It is goroutine-safe.
func (c *PacketConn) Addr() net.Addr { return net.UDPAddrFromAddrPort(c.local) }

// Peer returns the peer of a connected socket, and otherwise zero. It is goroutine-safe.
func (c *PacketConn) Peer() netip.AddrPort { return c.peer }

// Loop returns the socket's loop. It is goroutine-safe.
func (c *PacketConn) Loop() *loop.Loop { return c.loop }

// Done is closed once the socket is. It is goroutine-safe.
func (c *PacketConn) Done() <-chan struct{} { return c.done }

// handling returns the datagram that the caller is in OnPacket for, or nil.
func (c *PacketConn) handling() *backend.Datagram {
	if !c.loop.InLoop() {
		return nil
	}
	return c.current
}

// Destination returns the address that the datagram was sent to, which may be a broadcast
// or multicast one. Outside OnPacket it is zero. It is goroutine-safe.
func (c *PacketConn) Destination() netip.AddrPort {
	if d := c.handling(); d != nil {
		return netip.AddrPortFrom(d.Destination, c.local.Port())
	}
	return netip.AddrPort{}
}

// A Sender is the way back to where a datagram came from. It can be kept, copied and
// compared.
type Sender struct {
	conn   *PacketConn
	source netip.Addr
	peer   netip.AddrPort
}

// Sender returns the way to answer the datagram after OnPacket has returned. Outside
// OnPacket it is zero. It is goroutine-safe.
func (c *PacketConn) Sender() Sender {
	if d := c.handling(); d != nil {
		return Sender{c, d.Source, d.Peer}
	}
	return Sender{}
}

// Reply is [PacketConn.WriteTo] to the sender, from the address that it asked. It is
// goroutine-safe and never waits.
func (s Sender) Reply(p []byte) error {
	if s.conn == nil {
		return errors.New("transport: no sender to reply to: call Sender during OnPacket")
	}
	return s.conn.WriteFrom(p, s.source, s.peer)
}

// Write is WriteTo to the peer of a connected socket. It is goroutine-safe and never waits.
func (c *PacketConn) Write(p []byte) error { return c.WriteFrom(p, netip.Addr{}, c.peer) }

// WriteTo queues a copy of p as one datagram, and never waits. It returns
// [ErrBackpressure] while PacketConfig.MaxOutput is used up. During OnPacket, a datagram to
// the sender's host leaves from the address that it asked. It is goroutine-safe.
func (c *PacketConn) WriteTo(p []byte, to netip.AddrPort) error {
	var source netip.Addr
	if d := c.handling(); d != nil && d.Peer.Addr() == to.Addr().Unmap() {
		source = d.Source
	}
	return c.WriteFrom(p, source, to)
}

// WriteFrom is WriteTo from a chosen address of this host. If that is zero, the socket's
// address or the route decides. It is goroutine-safe and never waits.
func (c *PacketConn) WriteFrom(p []byte, source netip.Addr, to netip.AddrPort) error {
	source, to = source.Unmap(), netip.AddrPortFrom(to.Addr().Unmap(), to.Port())
	if err := c.checkDatagram(len(p), source, to); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writesShut || c.closeAsked && !c.loop.InLoop() {
		return net.ErrClosed
	}
	if c.unsent > 0 && c.unsent+len(p) > c.maxOutput {
		return ErrBackpressure
	}
	c.queued.add(p, source, to)
	c.unsent += len(p) + datagramOverhead
	c.requestFlush()
	return nil
}

func (c *PacketConn) checkDatagram(size int, source netip.Addr, to netip.AddrPort) error {
	limit := maxDatagram6
	if to.Addr().Is4() {
		limit = maxDatagram4
	}
	switch {
	case !to.IsValid():
		return errors.New("transport: a datagram needs a destination")
	case c.peer.IsValid() && to != c.peer:
		return fmt.Errorf("transport: cannot send to %s: the socket is connected to %s", to, c.peer)
	case source.IsValid() && source.Is4() != to.Addr().Is4():
		return fmt.Errorf("transport: cannot send from %s to %s: their IP versions differ", source, to)
	case size > limit:
		return fmt.Errorf("transport: a datagram of %d bytes is over the limit of %d", size, limit)
	}
	return nil
}

// requestFlush needs c.mu.
func (c *PacketConn) requestFlush() {
	if !c.flushRequested {
		c.flushRequested = true
		loopio.Of(c.loop).RequestFlush((*packetOwner)(c))
	}
}

// JoinGroup has the socket receive a multicast group's datagrams on a link, or on the
// system's choice if that is nil. The socket must listen on all addresses. It is
// goroutine-safe, and may wait briefly for the kernel.
func (c *PacketConn) JoinGroup(group netip.Addr, link *net.Interface) error {
	return c.setMembership("join", group.Unmap(), link, true)
}

// LeaveGroup undoes JoinGroup. It is goroutine-safe, and may wait briefly for the kernel.
func (c *PacketConn) LeaveGroup(group netip.Addr, link *net.Interface) error {
	return c.setMembership("leave", group.Unmap(), link, false)
}

func (c *PacketConn) setMembership(verb string, group netip.Addr, link *net.Interface, member bool) (err error) {
	switch bound := c.local.Addr(); {
	case !group.IsMulticast():
		err = errors.New("it is not a multicast address")
	case !bound.IsUnspecified() && !bound.IsMulticast():
		err = fmt.Errorf("the socket receives only what is sent to %s; listen on all addresses", bound)
	case bound.Is4() && group.Is6():
		err = errors.New("the socket is for IPv4 only")
	case link == nil && group.Zone() != "":
		link, err = net.InterfaceByName(group.Zone())
	}
	if err == nil {
		err = c.socket.SetMembership(group, link, member)
	}
	if err != nil {
		return fmt.Errorf("transport: cannot %s group %s: %w", verb, group, err)
	}
	return nil
}

// Socket returns another handle on the socket, to pass to a new process. The caller closes
// it. It is goroutine-safe and does not wait.
func (c *PacketConn) Socket() (net.PacketConn, error) { return c.socket.Copy() }

// Close sends what is queued, also by earlier tasks, and closes the socket. It
// never waits; Done tells when. It is goroutine-safe.
func (c *PacketConn) Close() error {
	c.mu.Lock()
	again := c.closeAsked || c.writesShut
	c.closeAsked = true
	c.mu.Unlock()
	if again {
		return net.ErrClosed
	}
	if o := (*packetOwner)(c); c.loop.InLoop() {
		o.beginClose()
	} else {
		_ = loopio.Of(c.loop).Post(o.beginClose) // a loop refuses only once its sockets are closed
	}
	return nil
}
