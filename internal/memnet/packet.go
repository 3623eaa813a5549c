package memnet

import (
	"bytes"
	"cmp"
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/fairloop/fairloop/backend"
)

const (
	packetBuffer = 208 << 10
	// overhead is what a datagram takes of that beside its data.
	overhead = 256

	maxDatagram4, maxDatagram6 = 65507, 65527
)

type datagram struct {
	data []byte
	from netip.AddrPort
}

// A PacketConn is a UDP socket. It drops what arrives while its buffer is full.
type PacketConn struct {
	waiter
	network *Network
	binding *binding
	peer    netip.AddrPort // if it is connected
	queue   []datagram
	room    int
	refused bool // a connected socket has sent to a closed port, and is yet to be told
}

func (n *Network) newPacketConn(options backend.Options) *PacketConn {
	c := &PacketConn{network: n, room: cmp.Or(options.ReceiveBuffer, packetBuffer)}
	c.changed.L = &n.mu
	return c
}

// LocalAddr is that of net.UDPConn.
func (c *PacketConn) LocalAddr() net.Addr { return c.binding.addr() }

// RemoteAddr is that of net.UDPConn.
func (c *PacketConn) RemoteAddr() net.Addr {
	if !c.peer.IsValid() {
		return nil
	}
	return net.UDPAddrFromAddrPort(c.peer)
}

func (c *PacketConn) canRead() bool { return len(c.queue) > 0 || c.refused }

// Ready reports whether a read, or else a write, would return at once.
func (c *PacketConn) Ready(write bool) bool {
	defer c.lock().unlock()
	return write || c.closed || c.canRead()
}

// Await returns when Ready would be true.
func (c *PacketConn) Await(write bool) {
	defer c.lock().unlock()
	if !write {
		_ = c.until(false, c.canRead) // the read fails too
	}
}

// ReadFrom is that of net.UDPConn.
func (c *PacketConn) ReadFrom(p []byte) (int, net.Addr, error) {
	defer c.lock().unlock()
	err := c.until(false, c.canRead)
	if err == nil {
		err = c.takeRefusal()
	}
	if err != nil {
		return 0, nil, c.opError("read", err)
	}
	d := c.queue[0]
	c.queue[0], c.queue, c.room = datagram{}, c.queue[1:], c.room+len(d.data)+overhead
	return copy(p, d.data), net.UDPAddrFromAddrPort(d.from), nil
}

func (c *PacketConn) takeRefusal() error {
	if !c.refused {
		return nil
	}
	c.refused = false
	return syscall.ECONNREFUSED
}

// Read is that of net.UDPConn.
func (c *PacketConn) Read(p []byte) (int, error) {
	n, _, err := c.ReadFrom(p)
	return n, err
}

// Write is that of net.UDPConn.
func (c *PacketConn) Write(p []byte) (int, error) { return c.WriteTo(p, c.RemoteAddr()) }

// WriteTo is that of net.UDPConn.
func (c *PacketConn) WriteTo(p []byte, addr net.Addr) (int, error) {
	defer c.lock().unlock()
	udp, _ := addr.(*net.UDPAddr)
	to := udp.AddrPort()
	if err := c.send(p, to.Addr().Unmap(), to.Port()); err != nil {
		return 0, c.opError("write", err)
	}
	return len(p), nil
}

func (c *PacketConn) send(p []byte, ip netip.Addr, port uint16) error {
	source := c.binding.ip
	switch err := c.takeRefusal(); {
	case c.closed:
		return net.ErrClosed
	case err != nil:
		return err
	case port == 0:
		return syscall.EINVAL
	case source.Is4() && ip.Is6():
		return syscall.EAFNOSUPPORT
	case len(p) > maxDatagram6, ip.Is4() && len(p) > maxDatagram4:
		return syscall.EMSGSIZE
	case ip.IsUnspecified():
		ip = sourceFor(ip)
	}
	b := c.network.route(place{protocol: "udp", port: port}, ip, c.binding.port)
	if source.IsUnspecified() {
		// A reply comes from the address that was asked, where the asker is connected.
		if source = sourceFor(ip); b != nil && b.packets.peer.IsValid() && c.binding.covers(b.packets.peer.Addr()) {
			source = b.packets.peer.Addr()
		}
	}
	switch from := netip.AddrPortFrom(source, c.binding.port); {
	case b == nil, b.packets.peer.IsValid() && b.packets.peer != from:
		c.refused = c.peer.IsValid()
		c.changed.Broadcast()
	case b.packets.room > 0:
		b.packets.queue = append(b.packets.queue, datagram{bytes.Clone(p), from})
		b.packets.room -= len(p) + overhead
		b.packets.changed.Broadcast()
	}
	return nil
}

func (c *PacketConn) opError(op string, err error) error {
	if errno, ok := err.(syscall.Errno); ok { //nolint:errorlint // this package does not wrap them before
		err = os.NewSyscallError(op, errno)
	}
	return &net.OpError{Op: op, Net: "udp", Source: c.LocalAddr(), Err: err}
}

// Close is that of net.UDPConn.
func (c *PacketConn) Close() error {
	defer c.lock().unlock()
	if err := c.shut(); err != nil {
		return c.opError("close", err)
	}
	c.network.unbind(c.binding)
	c.queue = nil
	return nil
}
