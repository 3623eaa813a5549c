package fairtest

import (
	"net"

	"github.com/fairloop/fairloop/backend"
)

// A PacketPeer is a UDP socket of the test's.
type PacketPeer struct {
	kit  *Kit
	conn net.PacketConn
}

// A Datagram is what a [PacketPeer] has received.
type Datagram struct {
	Data string
	From net.Addr
}

// packetRoom keeps a peer from dropping a burst that the test has yet to look at.
const packetRoom = 64 << 20

// NewPacketPeer opens a UDP socket until the test ends, at an address such as "192.0.2.7:0" or
// "dns.example:53". It is not goroutine-safe.
func (k *Kit) NewPacketPeer(address string) *PacketPeer {
	k.t.Helper()
	network, address := splitScheme(address, "udp")
	conn, err := k.network.ListenPacket(network, address, backend.Options{ReceiveBuffer: packetRoom})
	k.check(err)
	k.sockets = append(k.sockets, conn)
	return &PacketPeer{k, conn}
}

// Addr returns the peer's own address. It is goroutine-safe, and does not wait.
func (p *PacketPeer) Addr() net.Addr { return p.conn.LocalAddr() }

// Send sends each datagram to a *net.UDPAddr, and settles after each. Any peer can send to the
// Addr of a server that listens on all addresses. It is not goroutine-safe.
func (p *PacketPeer) Send(to net.Addr, datagrams ...string) {
	p.kit.t.Helper()
	to = p.inOwnFamily(to)
	for _, data := range datagrams {
		_, err := p.conn.WriteTo([]byte(data), to)
		p.kit.check(err)
		p.kit.Settle()
	}
}

// inOwnFamily turns "[::]", which serves IPv4 too, into an address that an IPv4 socket can use.
func (p *PacketPeer) inOwnFamily(to net.Addr) net.Addr {
	udp, _ := to.(*net.UDPAddr)
	if udp != nil && udp.IP.IsUnspecified() && p.Addr().(*net.UDPAddr).IP.To4() != nil {
		return &net.UDPAddr{IP: net.IPv4zero, Port: udp.Port}
	}
	return to
}

// Received settles, and returns the datagrams that have arrived since the last call. It is not
// goroutine-safe.
func (p *PacketPeer) Received() (datagrams []Datagram) {
	p.kit.t.Helper()
	p.kit.Settle()
	for room := make([]byte, 64<<10); isReadable(p.conn); {
		n, from, err := p.conn.ReadFrom(room)
		p.kit.check(err)
		datagrams = append(datagrams, Datagram{string(room[:n]), from})
	}
	return datagrams
}
