package connrules

import (
	"net"
	"net/netip"
	"strconv"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var udpServiceRules = []rule{
	{"UDP/RepliesComeFromTheAddressAsked", (*scene).repliesFromTheAddressAsked},
	{"UDP/ServerOnAllLoops", (*scene).udpOnAllLoops},
	{"UDP/ConnectedSocket", (*scene).connectedUDP},
	{"UDP/RestartLosesNoRequest", (*scene).udpRestart},
	{"UDP/BadInput", (*scene).udpRefusals},
}

// A request is a datagram that has not been answered yet.
type request struct {
	text        string
	conn        *transport.PacketConn
	sender      transport.Sender
	destination netip.AddrPort
}

type requests chan request

func (r requests) OnPacket(c *transport.PacketConn, data []byte, _ netip.AddrPort) {
	r <- request{string(data), c, c.Sender(), c.Destination()}
}

func (s *scene) listenUDP(loops loop.Set, address string) (*transport.PacketServer, requests) {
	s.Helper()
	r := make(requests, 4*kib)
	server, err := transport.ListenUDP(loops, address, r, transport.PacketConfig{})
	require.NoError(s, err)
	return server, r
}

func (s *scene) expectDatagramFrom(peer net.PacketConn, want string, source netip.AddrPort) {
	s.Helper()
	got := make([]byte, len(want)+1)
	n, from, err := peer.ReadFrom(got)
	require.NoError(s, err)
	assert.Equal(s, want, string(got[:n]))
	assert.Equal(s, source, udpAddress(from))
}

func (s *scene) repliesFromTheAddressAsked() {
	rig.DatagramSources.Need(s)
	for _, address := range []string{"udp4://0.0.0.0:0", "udp://:0"} {
		echo, _ := s.listenPacket(address, transport.PacketConfig{})
		late, requests := s.listenUDP(s.loop(), address)
		peer := s.udpPeer("127.0.0.1")
		for host := range byte(3) {
			asked := loopbackHost(host+1, udpAddress(echo.Addr()).Port())
			s.sendDatagram(peer, asked, []byte("now"))
			s.expectDatagramFrom(peer, "now", asked)

			asked = loopbackHost(host+1, udpAddress(late.Addr()).Port())
			s.sendDatagram(peer, asked, []byte("later"))
			r := looptest.Await(s, requests)
			assert.Equal(s, asked, r.destination)
			assert.Zero(s, r.conn.Destination(), "outside OnPacket")
			require.NoError(s, r.sender.Reply([]byte("late")))
			s.expectDatagramFrom(peer, "late", asked)

			chosen := loopbackHost(9, asked.Port())
			require.NoError(s, r.conn.WriteFrom([]byte("chosen"), chosen.Addr(), udpAddress(peer.LocalAddr())))
			s.expectDatagramFrom(peer, "chosen", chosen)
		}
	}
	s.needIPv6()
	server, requests := s.listenUDP(s.loop(), "udp://:0")
	peer, asked := s.udpPeer("::1"), netip.AddrPortFrom(netip.IPv6Loopback(), udpAddress(server.Addr()).Port())
	s.sendDatagram(peer, asked, nil)
	r := looptest.Await(s, requests)
	assert.Equal(s, asked, r.destination)
	require.NoError(s, r.sender.Reply([]byte("six")))
	s.expectDatagramFrom(peer, "six", asked)
}

func (s *scene) udpOnAllLoops() {
	group := s.group(2)
	server, requests := s.listenUDP(group, "127.0.0.1:0")
	served := map[*loop.Loop]bool{}
	for range 64 { // all go to one of two sockets once in 2^63 runs
		peer := s.udpPeer("127.0.0.1")
		s.sendDatagram(peer, udpAddress(server.Addr()), []byte("first"))
		s.sendDatagram(peer, udpAddress(server.Addr()), []byte("second"))
		first, second := looptest.Await(s, requests), looptest.Await(s, requests)
		assert.Equal(s, "first second", first.text+" "+second.text)
		assert.Same(s, first.conn, second.conn)
		served[first.conn.Loop()] = true
	}
	assert.Len(s, served, len(server.Conns()))

	_, err := transport.ListenUDP(group, server.Addr().String(), requests, transport.PacketConfig{})
	assert.ErrorIs(s, err, syscall.EADDRINUSE, "a second server takes none of its peers")
	server.Close()
	for _, c := range server.Conns() {
		looptest.Await(s, c.Done())
	}
	s.listenUDP(group, server.Addr().String())
}

func (s *scene) connectedUDP() {
	peer, stranger := s.udpPeer("127.0.0.1"), s.udpPeer("127.0.0.1")
	e := packetEcho{make(chan netip.AddrPort, kib), make(chan error, kib)}
	c, err := transport.DialUDP(looptest.Context(s), s.loop(), peer.LocalAddr().String(), e, transport.PacketConfig{})
	require.NoError(s, err)
	assert.Equal(s, udpAddress(peer.LocalAddr()), c.Peer())
	assert.ErrorContains(s, c.WriteTo(nil, udpAddress(stranger.LocalAddr())), "connected to")
	s.sendDatagram(stranger, udpAddress(c.Addr()), []byte("not for it"))
	s.sendDatagram(peer, udpAddress(c.Addr()), []byte("ping"))
	s.expectDatagram(peer, []byte("ping"))

	rig.LoopbackRange.Need(s)
	rig.Refusals.Need(s)
	closed := loopbackHost(2, c.Peer().Port()) // no one else can take the peer's port on all addresses
	c, err = transport.DialUDP(looptest.Context(s), s.loop(), closed.String(), e, transport.PacketConfig{})
	require.NoError(s, err)
	require.NoError(s, c.Write([]byte("anyone")))
	assert.ErrorIs(s, looptest.Await(s, e.failures), syscall.ECONNREFUSED)
	s.rests()

	revived, err := rig.ListenPacket("udp", closed.String())
	require.NoError(s, err)
	defer revived.Close()
	require.NoError(s, c.Write([]byte("again")))
	s.expectDatagram(revived, []byte("again"))
}

// The old server has a request in hand, and more arrive while neither reads.
func (s *scene) udpRestart() {
	rig.DatagramSources.Need(s)
	old := s.group(2)
	server, oldRequests := s.listenUDP(old, "udp4://0.0.0.0:0")
	asked := loopbackHost(2, udpAddress(server.Addr()).Port())
	early := s.udpPeer("127.0.0.1")
	s.sendDatagram(early, asked, nil)
	inHand := looptest.Await(s, oldRequests)
	release := inHand.conn.Loop().Hold()
	sockets, err := server.Sockets()
	require.NoError(s, err)

	stopped := s.background(func() error { return old.Shutdown(looptest.Context(s)) })
	for _, l := range old.Loops() {
		s.until("the loop drains", func() bool { return l.State() == loop.Draining })
		for range 3 {
			s.clock.Pass(s, l, 0)
		}
	}
	peers := make([]net.PacketConn, 16)
	for i := range peers {
		peers[i] = s.udpPeer("127.0.0.1")
		s.sendDatagram(peers[i], asked, []byte(strconv.Itoa(i)))
	}
	require.NoError(s, inHand.sender.Reply([]byte("from the old one")))
	release()
	s.expectDatagramFrom(early, "from the old one", asked)
	require.NoError(s, stopped())
	assert.Empty(s, oldRequests)

	echo := packetEcho{make(chan netip.AddrPort, kib), make(chan error, kib)}
	_, err = transport.ServeUDP(s.loop(), sockets, echo, transport.PacketConfig{})
	require.NoError(s, err)
	for i, peer := range peers {
		s.expectDatagramFrom(peer, strconv.Itoa(i), asked)
	}
}

func (s *scene) udpRefusals() {
	c, e := s.listenPacket("127.0.0.1:0", transport.PacketConfig{})
	self, members := udpAddress(c.Addr()), netip.MustParseAddr("239.255.70.1")
	assert.ErrorContains(s, c.Write(nil), "needs a destination")
	assert.ErrorContains(s, c.Sender().Reply(nil), "during OnPacket")
	assert.ErrorContains(s, c.WriteFrom(nil, netip.IPv6Loopback(), self), "IP versions differ")
	assert.ErrorContains(s, c.WriteFrom(rig.Payload(65508), self.Addr(), self), "over the limit")
	assert.ErrorContains(s, c.JoinGroup(self.Addr(), nil), "not a multicast address")
	assert.ErrorContains(s, c.JoinGroup(members, nil), "listen on all addresses")

	_, err := transport.DialUDP(looptest.Context(s), s.loop(), "tcp://"+self.String(), e, transport.PacketConfig{})
	assert.ErrorIs(s, err, transport.ErrBadAddress)
	_, err = transport.ListenUDP(s.loop(), "127.0.0.1:0", nil, transport.PacketConfig{})
	assert.ErrorContains(s, err, "handler is nil")
	_, err = transport.ServeUDP(s.loop(), nil, e, transport.PacketConfig{})
	assert.ErrorContains(s, err, "no socket")
	rig.SocketFiles.Need(s)
	local, err := net.ListenPacket("unixgram", s.tempPath())
	require.NoError(s, err)
	conns := []net.PacketConn{s.udpPeer("127.0.0.1"), local, s.udpPeer("127.0.0.1")}
	_, err = transport.ServeUDP(s.loop(), conns, e, transport.PacketConfig{})
	assert.ErrorContains(s, err, "UnixConn")
	for _, conn := range conns {
		assert.ErrorIs(s, conn.Close(), net.ErrClosed, "it was left open")
	}
}
