package connrules

import (
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

// However the kernel joins and splits them, each datagram arrives as it was written.
var offloadRules = []rule{
	{"UDP/Bursts/KeepTheirBoundaries", (*scene).burstsKeepBoundaries},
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
	address, host := "127.0.0.1:0", byte(1)
	if rig.DatagramSources.Present() {
		address, host = "udp://:0", 2
	}
	c, _ := s.listenPacket("127.0.0.1:0", transport.PacketConfig{})
	server, requests := s.listenUDP(s.loop(), address)
	plain, joined := s.udpPeer("127.0.0.1"), loopbackHost(host, udpAddress(server.Addr()).Port())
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
