package connrules

import (
	"crypto/tls"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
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
	const clients = 100
	var sockets []*farEnd
	crowd := func() int64 {
		for range clients {
			peer := visit()
			peer.ping()
			sockets = append(sockets, peer.socket())
		}
		s.rests()
		return liveHeap()
	}
	cost, before := int64(mib), crowd()
	for range 3 { // a table that doubles spoils some of them
		after := crowd()
		cost, before = min(cost, (after-before)/clients), after
	}
	for _, socket := range sockets {
		socket.hangUp()
	}
	return cost
}

// idleSlack is less than anything that a connection could keep of its opening.
const idleSlack = 64

func (s *scene) prefaceIdlesAsSmall(m medium) {
	echo := transport.HandlerFunc(echoInput)
	direct, proxied := s.serve(s.loop(), m, echo, transport.Config{}), s.serve(s.loop(), m, echo, s.proxied())
	header, err := proxyproto.Format(2, direct.Addr(), direct.Addr(), proxyproto.TLV{Type: 0xe0, Value: rig.Payload(kib)})
	require.NoError(s, err)
	usual := s.idleCost(direct.visit)
	cost := s.idleCost(func() *farEnd {
		peer := s.connect(proxied.Addr())
		peer.say(string(header))
		return proxied.greet(peer)
	})
	assert.LessOrEqual(s, cost, usual+idleSlack)
	s.Logf("%d B, and %d B without a header", cost, usual)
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
	usual := s.idleCost(direct.visit)
	cost := s.idleCost(func() *farEnd {
		peer := s.connect(upgrading.Addr())
		peer.say(startCommand)
		return peer.through(tls.Client(peer, theirs))
	})
	assert.LessOrEqual(s, cost, usual+idleSlack)
	s.Logf("%d B, and %d B with TLS from the start", cost, usual)
}
