package connrules

import (
	"crypto/tls"
	"runtime"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/proxyproto"
	"github.com/fairloop/fairloop/transport"
)

var idleSizeRules = slices.Concat(
	across("Connections/Preface/IdlesAsSmall", (*scene).prefaceIdlesAsSmall, plainUnix, secureUnix),
	[]rule{{"Connections/StartTLS/IdlesAsSmall", (*scene).startTLSIdlesAsSmall}},
)

// idleCost returns the live heap for each connection that visit makes. Only the socket of the
// test's own end stays, which costs the same in every case.
func (s *scene) idleCost(visit func() *farEnd) int64 {
	const warmUp, measured = 32, 256 // tables grow by pages of that many
	var sockets []*farEnd
	crowd := func(clients int) int64 {
		for range clients {
			peer := visit()
			peer.ping()
			sockets = append(sockets, peer.socket())
		}
		s.rests()
		return looptest.LiveHeap()
	}
	before := crowd(warmUp)
	cost := (crowd(measured) - before) / measured
	runtime.KeepAlive(sockets) // they close with the scene, so that the next crowd reuses nothing
	return cost
}

// idleSlack is less than anything that a connection could keep of its opening.
const idleSlack = 64

// idlesAsSmall measures again after a miss, since the heap also holds the threads and goroutines
// that the runtime has made meanwhile. What a connection keeps shows every time.
func (s *scene) idlesAsSmall(usual, other func() *farEnd) {
	var excess []int64
	for range 4 {
		base := s.idleCost(usual)
		if excess = append(excess, s.idleCost(other)-base); slices.Min(excess) <= idleSlack {
			return
		}
	}
	s.Errorf("each connection keeps %v more bytes", excess)
}

func (s *scene) prefaceIdlesAsSmall(m medium) {
	echo := transport.HandlerFunc(echoInput)
	direct, proxied := s.serve(s.loop(), m, echo, transport.Config{}), s.serve(s.loop(), m, echo, s.proxied())
	header, err := proxyproto.Format(2, direct.Addr(), direct.Addr(), proxyproto.TLV{Type: 0xe0, Value: rig.Payload(kib)})
	require.NoError(s, err)
	s.idlesAsSmall(direct.visit, func() *farEnd {
		peer := s.connect(proxied.Addr())
		peer.say(string(header))
		return proxied.greet(peer)
	})
}

func (s *scene) startTLSIdlesAsSmall() {
	ours, theirs := s.tlsConfigs()
	direct := s.serve(s.loop(), secureUnix, transport.HandlerFunc(echoInput), transport.Config{})
	upgrading := s.listen("unix", transport.HandlerFunc(func(c *transport.Conn, data []byte) int {
		if _, secure := c.TLS(); secure {
			return echoInput(c, data)
		}
		assert.NoError(s, c.StartTLS(transport.TLSServer, ours, nil))
		return takeLine(c, data)
	}), transport.Options{})
	s.idlesAsSmall(direct.visit, func() *farEnd {
		peer := s.connect(upgrading.Addr())
		peer.say(startCommand)
		return peer.through(tls.Client(peer, theirs))
	})
}
