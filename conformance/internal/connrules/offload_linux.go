package connrules

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

// However the kernel joins and splits them, each datagram arrives as it was written.
var offloadRules = []rule{
	{"UDP/Bursts/KeepTheirBoundaries", (*scene).burstsKeepBoundaries},
	{"UDP/Bursts/WhereSegmentationIsRefused", (*scene).burstsWithoutSegmentation},
	{"UDP/Bursts/ReachACopyOfTheSocketSingly", (*scene).burstsReachACopy},
	{"UDP/Bursts/BacklogGoesInTurns", (*scene).datagramBacklog},
}

// burst writes datagrams of these sizes in one task, and returns them.
func (s *scene) burst(c *transport.PacketConn, sizes []int, to ...netip.AddrPort) (sent [][]byte) {
	for i, size := range sizes {
		sent = append(sent, rig.Payload(i + size)[i:])
	}
	s.on(func() {
		for _, peer := range to {
			for _, data := range sent {
				assert.NoError(s, c.WriteTo(data, peer))
			}
		}
	})
	return sent
}

func repeated(size, count int) []int { return slices.Repeat([]int{size}, count) }

func (s *scene) burstsKeepBoundaries() {
	c, _ := s.listenPacket("127.0.0.1:0", transport.PacketConfig{})
	server, requests := s.listenUDP(s.loop(), "udp://:0")
	plain, joined := s.udpPeer("127.0.0.1"), loopbackHost(2, udpAddress(server.Addr()).Port())
	bursts := [][]int{repeated(1200, 60), repeated(1, 140), repeated(0, 3), repeated(21836, 4), {9, 9, 5, 5, 9, 0, 9, 10}}
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		var sizes []int
		for range 6 {
			sizes = append(sizes, repeated([]int{0, 1, 511, 512, 1200}[random.IntN(5)], random.IntN(10))...)
		}
		bursts = append(bursts, sizes)
	}
	for _, sizes := range bursts {
		for _, want := range s.burst(c, sizes, udpAddress(plain.LocalAddr()), joined) {
			s.expectDatagram(plain, want)
			r := looptest.Await(s, requests)
			require.True(s, r.text == string(want), "got %d bytes for %d, or others, among %v", len(r.text), len(want), sizes)
			require.Equal(s, joined, r.destination)
		}
	}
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
	raw, err := last.SyscallConn()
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
