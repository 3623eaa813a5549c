package connrules

import (
	"net"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/transport"
)

var addressRules = []rule{
	{"Server/Addresses/ReadAsInPackageNet", (*scene).addressesAsInNet},
	{"Server/Addresses/IPv6AndDualStack", (*scene).addressesOverIPv6},
}

func (s *scene) sameAddresses(w *watched, peer net.Conn) {
	s.Helper()
	assert.Equal(s, schemeAddress(peer.LocalAddr()), schemeAddress(w.RemoteAddr()))
	assert.Equal(s, schemeAddress(peer.RemoteAddr()), schemeAddress(w.LocalAddr()))
}

func (s *scene) needIPv6() {
	listener, err := rig.Listen("tcp6", "[::1]:0")
	if err != nil {
		s.Skip("no IPv6 on loopback: ", err)
	}
	require.NoError(s, listener.Close())
}

func (s *scene) addressesAsInNet() {
	s.addressesAgree("127.0.0.1:0", "127.0.0.1")
	rig.UnixSockets.Need(s)
	s.addressesAgree(s.address("unix"), "")
}

func (s *scene) addressesOverIPv6() {
	s.needIPv6()
	s.addressesAgree("tcp6://[::1]:0", "::1")
	s.addressesAgree("tcp://[::]:0", "::1", "127.0.0.1")
	rig.LoopbackRange.Need(s)
	s.addressesAgree("tcp://[::]:0", "127.0.0.2")
}

// addressesAgree listens on address, and connects to it by way of each host.
func (s *scene) addressesAgree(address string, hosts ...string) {
	h := s.spy(echoInput)
	server := s.listenOn(s.loop(), address, h, transport.Config{})
	for _, host := range hosts {
		target := server.Addr()
		if tcp, ok := target.(*net.TCPAddr); ok {
			target = &net.TCPAddr{IP: net.ParseIP(host), Port: tcp.Port}
		}
		peer := s.connect(target)
		s.sameAddresses(h.next(), peer)
		peer.ping()
		dialled, accepted := s.dial(target, s.spy(nil), transport.Options{}), h.next()
		assert.Equal(s, target.String(), dialled.RemoteAddr().String())
		assert.Equal(s, accepted.RemoteAddr().String(), dialled.LocalAddr().String())
	}
}
