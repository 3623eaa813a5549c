package connrules

import (
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

func (s *scene) datagramsToMany() {
	group := s.group(2)
	server, requests := s.listenUDP(group, "udp4://0.0.0.0:0")
	port, first := udpAddress(server.Addr()).Port(), server.Conns()[0]
	members := netip.AddrPortFrom(netip.MustParseAddr("239.255.70.1"), port)
	link, err := net.InterfaceByName("lo")
	require.NoError(s, err)
	require.NoError(s, first.JoinGroup(members.Addr(), link))
	peer := s.udpPeer("127.0.0.1") // so that what it sends to many stays on loopback
	for _, to := range []netip.AddrPort{members, netip.AddrPortFrom(netip.MustParseAddr("127.255.255.255"), port)} {
		s.sendDatagram(peer, to, []byte("who is there"))
		r := looptest.Await(s, requests)
		assert.Equal(s, to, r.destination)
		require.NoError(s, r.sender.Reply([]byte("here")))
		s.expectDatagramFrom(peer, "here", loopbackHost(1, port))
	}
	require.NoError(s, first.LeaveGroup(members.Addr(), link))
	s.sendDatagram(peer, members, []byte("after leaving"))
	s.sendDatagram(peer, loopbackHost(1, port), []byte("last"))
	assert.Equal(s, "last", looptest.Await(s, requests).text)
	require.NoError(s, group.Shutdown(looptest.Context(s)))
	assert.Empty(s, requests)
	assert.ErrorIs(s, first.JoinGroup(members.Addr(), link), net.ErrClosed)
}

func (s *scene) burstsWithoutSegmentation() {
	check := func(host string, o socketOption) {
		c, e := s.listenPacket(net.JoinHostPort(host, "0"), transport.PacketConfig{Socket: o.options()})
		peer := s.udpPeer(host)
		for _, size := range []int{2000, 2000, 100, 3000} {
			for _, want := range s.burst(c, repeated(size, 10), udpAddress(peer.LocalAddr())) {
				s.expectDatagram(peer, want)
			}
		}
		assert.Empty(s, e.failures)
	}
	check("127.0.0.1", socketOption{"SO_NO_CHECK", unix.SOL_SOCKET, unix.SO_NO_CHECK, 1})
	s.needIPv6()
	check("::1", socketOption{"IPV6_MTU", unix.SOL_IPV6, unix.IPV6_MTU, 1280})
}

// A program that inherits the socket may know nothing of joined datagrams.
func (s *scene) burstsReachACopy() {
	other := s.group(1)
	server, requests := s.listenUDP(other, "127.0.0.1:0")
	c, _ := s.listenPacket("127.0.0.1:0", transport.PacketConfig{})
	release := looptest.Block(s, other.Next())
	queued := s.burst(c, repeated(100, 10), udpAddress(server.Addr()))
	s.rests()
	sockets, err := server.Sockets()
	require.NoError(s, err)
	heir := sockets[0].(*net.UDPConn)
	defer heir.Close()
	release()
	for _, want := range queued {
		require.Equal(s, string(want), looptest.Await(s, requests).text)
	}
	require.NoError(s, other.Shutdown(looptest.Context(s)))

	require.NoError(s, heir.SetDeadline(time.Now().Add(looptest.Patience)))
	for _, want := range s.burst(c, repeated(100, 10), udpAddress(server.Addr())) {
		s.expectDatagram(heir, want)
	}
}

// The mark is sent last, so a task that has not seen it has run during the backlog.
func (s *scene) datagramBacklog() {
	c, _ := s.listenPacket("127.0.0.1:0", transport.PacketConfig{})
	sink, last := s.udpPeer("127.0.0.1"), s.udpPeer("127.0.0.1")
	raw, err := last.(syscall.Conn).SyscallConn()
	require.NoError(s, err)
	markSent := make(chan bool, 1)
	look := func() {
		assert.NoError(s, raw.Control(func(fd uintptr) {
			n, _, _ := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
			markSent <- n > 0
		}))
	}
	s.on(func() {
		for i := range 20000 {
			assert.NoError(s, c.WriteTo(rig.Payload(i%8), udpAddress(sink.LocalAddr())))
		}
		assert.NoError(s, c.WriteTo([]byte("mark"), udpAddress(last.LocalAddr())))
		assert.NoError(s, s.loop().ExecuteTail(func() { assert.NoError(s, s.loop().Execute(look)) }))
		assert.NoError(s, c.Close())
	})
	assert.False(s, looptest.Await(s, markSent), "the next round waited for the whole backlog")
	s.expectDatagram(last, []byte("mark"))
	looptest.Await(s, c.Done())
}
