package connrules

import (
	"errors"
	"net"
	"strconv"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

var asNetRules = []rule{
	{"Connections/AsPackageNet/Listen", (*scene).listensAsNet},
	{"Connections/AsPackageNet/Dial", (*scene).dialsAsNet},
	{"Connections/AsPackageNet/ServiceNames", (*scene).serviceNames},
	{"Connections/AsPackageNet/ClientResetBeforeAccept", (*scene).resetBeforeAccept},
}

var (
	tcpNetworks = []string{"tcp", "tcp4", "tcp6"}
	// Each of these is this machine, or nothing.
	hostSpellings = []string{"", "0.0.0.0", "[::]", "127.0.0.1", "[127.0.0.1]", "127.0.0.2", "[::1]", "[0:0::1]", "[::ffff:127.0.0.1]",
		"[::ffff:0.0.0.0]", "[::1%lo]", "[::1%1]", "[::1%nowhere]", "[::%lo]", "127.0.0.1%lo", "127.1", "127.0.0.01",
		"localhost", "LocalHost", "localhost.", "[localhost]", "nowhere.test.", "::1"}
)

// resolveNothing leaves only the hosts file to look names up in.
func (s *scene) resolveNothing() {
	previous := net.DefaultResolver
	net.DefaultResolver = mockResolver()
	s.Cleanup(func() { net.DefaultResolver = previous })
}

// withoutPort describes an address whose port the kernel chose.
func withoutPort(addr net.Addr) string {
	tcp := *addr.(*net.TCPAddr)
	tcp.Port = 0
	return schemeAddress(&tcp)
}

func (s *scene) listensAsNet() {
	s.resolveNothing()
	for _, network := range tcpNetworks {
		for _, host := range hostSpellings {
			for _, port := range []string{":0", ":", ":00"} {
				var want, got string
				if listener, err := rig.Listen(network, host+port); err == nil {
					want = withoutPort(listener.Addr())
					require.NoError(s, listener.Close())
				}
				server, err := transport.Listen(s.loop(), network+"://"+host+port, transport.BaseHandler{}, transport.Config{})
				if err == nil {
					got = withoutPort(server.Addr())
					looptest.Await(s, server.StopAccepting())
				}
				assert.Equal(s, want, got, "%s://%s%s: %v", network, host, port, err)
			}
		}
	}
}

// ends describes a client's addresses, or a server's if the two are swapped.
func ends(client, server net.Addr) string {
	return withoutPort(client) + " to " + schemeAddress(server)
}

func (s *scene) dialsAsNet() {
	rig.LoopbackRange.Need(s)
	s.resolveNothing()
	accepting, dialling := s.spy(nil), s.spy(nil)
	port := s.listenOn(s.loop(), ":0", accepting, transport.Config{}).Addr().(*net.TCPAddr).Port
	for _, network := range tcpNetworks {
		for _, host := range hostSpellings {
			var want, got string
			address := host + ":" + strconv.Itoa(port)
			if peer, err := rig.Dial(network, address); err == nil {
				want = ends(peer.LocalAddr(), peer.RemoteAddr())
				s.sameAddresses(accepting.next(), peer)
				require.NoError(s, peer.Close())
			}
			c, err := transport.DialWait(looptest.Context(s), s.loop(), network+"://"+address, dialling, transport.DialConfig{})
			if err == nil {
				got = ends(c.LocalAddr(), c.RemoteAddr())
				accepting.next()
			}
			assert.Equal(s, want, got, "%s://%s: %v", network, address, err)
		}
	}
}

// The port is not ours, so Control stops each attempt once its address is resolved.
func (s *scene) serviceNames() {
	rig.Descriptors.Need(s)
	resolved := errors.New("the address was understood")
	var options transport.Options
	options.Socket.Control = func(uintptr) error { return resolved }
	for port, want := range map[string]error{"https": resolved, "HTTPS": resolved, "no-such-service": transport.ErrBadAddress} {
		_, err := transport.Listen(s.loop(), "127.0.0.1:"+port, transport.BaseHandler{}, transport.Config{Options: options})
		assert.ErrorIs(s, err, want)
		_, err = transport.DialWait(looptest.Context(s), s.loop(), "127.0.0.1:"+port, transport.BaseHandler{}, transport.DialConfig{Options: options})
		assert.ErrorIs(s, err, want)
	}
}

func (s *scene) serveOn(listener net.Listener, h transport.Handler, options transport.Options) *transport.Server {
	s.Helper()
	server, err := transport.Serve(s.loop(), listener, h, transport.Config{Options: options})
	require.NoError(s, err)
	s.servers = append(s.servers, server)
	return server
}

func (s *scene) resetBeforeAccept() {
	listener, h := s.netListen("tcp"), s.spy(nil)
	peer := s.connect(listener.Addr())
	peer.say("sent")
	peer.reset()
	s.serveOn(listener, h, transport.Options{})
	w := h.next()
	s.sameAddresses(w, peer)
	w.awaitInput([]byte("sent"))
	w.closesWith(syscall.ECONNRESET)
}
