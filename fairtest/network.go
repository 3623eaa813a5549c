package fairtest

import (
	"context"
	"net"
	"strings"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/transport"
)

// Listen serves handler on the kit's loop, at a free TCP address.
func (k *Kit) Listen(handler transport.Handler, config transport.Config) *transport.Server {
	k.t.Helper()
	server, err := transport.Listen(k.Loop(), "tcp://127.0.0.1:0", handler, config)
	k.check(err)
	k.Settle()
	return server
}

// Dial connects a new peer to a TCP or Unix address, and settles.
func (k *Kit) Dial(addr net.Addr) *Peer {
	k.t.Helper()
	conn, err := k.DialContext(context.Background(), addr.Network(), addr.String())
	k.check(err)
	return k.NewPeer(conn)
}

// Connect is Listen and then Dial, for a test that needs one connection.
func (k *Kit) Connect(handler transport.Handler, config transport.Config) *Peer {
	k.t.Helper()
	return k.Dial(k.Listen(handler, config).Addr())
}

// DialContext is that of net.Dialer on the kit's network, for clients such as net/http and
// crypto/tls. It is goroutine-safe, and waits only while a listener's queue is full.
func (k *Kit) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return k.network.Dial(ctx, network, address, nil, backend.Options{})
}

// An Upstream is a server that the code under test dials. It is also a net.Listener, for
// one such as net/http.
type Upstream struct {
	net.Listener
	kit *Kit
}

// NewUpstream listens until the test ends, at an address as package transport reads it. A
// host name, as in "db.example:5432", can be dialled from then on.
func (k *Kit) NewUpstream(address string) *Upstream {
	k.t.Helper()
	network, address := splitScheme(address, "tcp")
	listener, err := k.network.Listen(network, address, backend.Options{})
	k.check(err)
	k.sockets = append(k.sockets, listener)
	return &Upstream{listener, k}
}

// Next settles, and returns the next connection. It fails the test if there is none.
func (u *Upstream) Next() *Peer {
	u.kit.t.Helper()
	if u.kit.Settle(); !isReadable(u.Listener) {
		u.kit.t.Fatalf("fairtest: nothing has connected to %v", u.Addr())
	}
	conn, err := u.Accept()
	u.kit.check(err)
	return u.kit.NewPeer(conn)
}

func isReadable(socket any) bool { return socket.(interface{ Ready(write bool) bool }).Ready(false) }

func splitScheme(address, fallback string) (network, rest string) {
	address = strings.TrimSpace(address)
	if scheme, rest, found := strings.Cut(address, "://"); found {
		return strings.ToLower(scheme), rest
	}
	return fallback, address
}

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

// NewPacketPeer opens a UDP socket until the test ends, at an address such as
// "192.0.2.7:0" or "dns.example:53".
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

// Send sends each datagram to a *net.UDPAddr, and settles after each.
func (p *PacketPeer) Send(to net.Addr, datagrams ...string) {
	p.kit.t.Helper()
	for _, data := range datagrams {
		_, err := p.conn.WriteTo([]byte(data), to)
		p.kit.check(err)
		p.kit.Settle()
	}
}

// Received settles, and returns the datagrams that have arrived since the last call.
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
