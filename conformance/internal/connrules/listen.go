package connrules

import (
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var listenRules = []rule{
	{"Server/Unix/StaleFileIsReplacedLiveOneIsNot", (*scene).socketFiles},
	{"Server/SharesOutConnections", (*scene).sharesOut},
	{"Server/Serve", overBoth((*scene).serveListener)},
	{"Server/Adopt", overBoth((*scene).adoptConn)},
	{"Server/ConnectionLimit", (*scene).connectionLimit},
	{"Server/BadAddressesAndOptions", (*scene).badListens},
}

func (s *scene) socketFiles() {
	rig.SocketFiles.Need(s)
	h := s.spy(echoInput)
	previous := s.netListen("unix").(*net.UnixListener)
	address := schemeAddress(previous.Addr())
	_, err := transport.Listen(s.loop(), address, h, transport.Config{})
	require.ErrorIs(s, err, syscall.EADDRINUSE)
	s.connect(previous.Addr())

	previous.SetUnlinkOnClose(false)
	require.NoError(s, previous.Close())
	server := s.listenOn(s.loop(), address, h, transport.Config{})
	s.connect(server.Addr()).ping()

	document := s.tempFile(nil).Name()
	_, err = transport.Listen(s.loop(), "unix://"+document, h, transport.Config{})
	assert.ErrorIs(s, err, syscall.EADDRINUSE)
	assert.FileExists(s, document)

	rig.LinuxKernel.Need(s)
	abstract := s.listenOn(s.loop(), "unix://@"+document, h, transport.Config{})
	s.connect(abstract.Addr()).ping()
}

// reachesEveryLoop fails unless a server's connections spread over both of two loops.
func (s *scene) reachesEveryLoop(server *transport.Server, h *spy) {
	s.Helper()
	used := map[*loop.Loop]bool{}
	for tries := 0; len(used) < 2; tries++ {
		require.Less(s, tries, 64, "one loop has every connection")
		w, peer := s.join(server, h)
		peer.ping()
		used[w.Loop()] = true
	}
}

func (s *scene) sharesOut() {
	g := s.group(2)
	for _, reuse := range []bool{false, true} {
		if reuse {
			rig.FairReusePort.Need(s)
		}
		h, config := s.spy(echoInput), transport.Config{ReusePort: reuse}
		server := s.listenOn(g, loopbackTCP, h, config)
		s.reachesEveryLoop(server, h)
		_, err := transport.Listen(g, schemeAddress(server.Addr()), h, config)
		assert.Equal(s, reuse, err == nil, "a second server on the port: %v", err)
	}
}

func (s *scene) serveListener(network string) {
	listener, h := s.netListen(network), s.spy(echoInput)
	early := s.connect(listener.Addr())
	server, err := transport.Serve(s.group(2), listener, h, transport.Config{ReusePort: true})
	require.NoError(s, err)
	early.ping()
	h.next()
	s.reachesEveryLoop(server, h)
	if rig.SocketCopies.Present() {
		_, err = listener.Accept()
		assert.ErrorIs(s, err, net.ErrClosed)
	}
}

func (s *scene) adoptConn(network string) {
	listener, h := s.netListen(network), s.spy(echoInput)
	peer := s.connect(listener.Addr())
	peer.say("early")
	done := make(chan error, 1)
	require.NoError(s, transport.Adopt(s.loop(), s.accept(listener).halfCloser, h, transport.DialConfig{State: 7},
		func(_ *transport.Conn, err error) { done <- err }))
	require.NoError(s, looptest.Await(s, done))
	w := h.next()
	assert.Equal(s, 7, w.State())
	s.sameAddresses(w, peer)
	peer.hear("early")
	peer.hangUp()
	w.closesWith(io.EOF)
}

func (s *scene) connectionLimit() {
	h := s.spy(echoInput)
	server := s.listenOn(s.loop(), loopbackTCP, h, transport.Config{MaxConns: 1})
	first, peer := s.join(server, h)
	s.connect(server.Addr()).expectEOF()
	peer.ping()
	peer.hangUp()
	first.closesWith(io.EOF)
	s.connect(server.Addr()).ping()
	s.settle()
	assert.Equal(s, transport.ServerStats{Conns: 1, Accepted: 2, Refused: 1, BytesIn: 8, BytesOut: 8}, server.Stats())
}

func (s *scene) badListens() {
	h := s.spy(nil)
	for _, address := range []string{"", "127.0.0.1", "127.0.0.1:65536", "127.0.0.1:no-such-service", "::1:0", "udp://127.0.0.1:0", "unix://", "unix:///" + strings.Repeat("x", 107)} {
		_, err := transport.Listen(s.loop(), address, h, transport.Config{})
		assert.ErrorIs(s, err, transport.ErrBadAddress, address)
		_, err = transport.DialWait(looptest.Context(s), s.loop(), address, h, transport.DialConfig{})
		assert.ErrorIs(s, err, transport.ErrBadAddress, address)
	}
	for named, config := range map[string]transport.Config{
		"MaxConns":     {MaxConns: -1},
		"MemoryBudget": {MemoryBudget: -1},
		"LowWatermark": {Options: transport.Options{HighWatermark: 1, LowWatermark: 2}},
		"MaxInput":     {Options: transport.Options{MaxInput: -1}},
		"IdleTimeout":  {Options: transport.Options{IdleTimeout: -1}},
		"SendBuffer":   {Options: transport.Options{Socket: transport.SocketOptions{SendBuffer: -1}}},
		"ReusePort":    {ReusePort: true},
	} {
		_, err := transport.Listen(s.loop(), "unix://"+s.tempPath(), h, config)
		assert.ErrorContains(s, err, named)
	}
	_, err := transport.Listen(s.loop(), loopbackTCP, nil, transport.Config{})
	assert.ErrorContains(s, err, "handler is nil")
}
