package connrules

import (
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var listenRules = []rule{
	{"Server/Unix/StaleFileIsReplacedLiveOneIsNot", (*scene).socketFiles},
	{"Server/SharesOutConnections", (*scene).sharesOut},
	{"Server/Serve", overBoth((*scene).serveListener)},
	{"Server/Adopt", overBoth((*scene).adoptConn)},
	{"Server/OnlyStreamsAreAdopted", (*scene).onlyStreams},
	{"Server/SocketOptions", (*scene).socketOptions},
	{"Server/ConnectionLimit", (*scene).connectionLimit},
	{"Server/DescriptorLimit", (*scene).descriptorLimit},
	{"Server/BadAddressesAndOptions", (*scene).badListens},
}

func (s *scene) socketFiles() {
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
	_, err = listener.Accept()
	assert.ErrorIs(s, err, net.ErrClosed)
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

func (s *scene) onlyStreams() {
	h, never := s.spy(nil), func(*transport.Conn, error) { s.Error("a refused call completed") }
	pipe, _ := net.Pipe()
	assert.ErrorContains(s, transport.Adopt(s.loop(), pipe, h, transport.DialConfig{}, never), "cannot adopt")
	assert.ErrorContains(s, transport.Adopt(s.loop(), s.udpPeer("127.0.0.1"), h, transport.DialConfig{}, never), "cannot adopt")
	messages, err := net.Listen("unixpacket", s.tempPath())
	require.NoError(s, err)
	_, err = transport.Serve(s.loop(), messages, h, transport.Config{})
	assert.ErrorContains(s, err, "cannot adopt")
}

func (s *scene) socketOptions() {
	type option struct{ level, name int }
	var (
		noDelay, keepAlive = option{unix.IPPROTO_TCP, unix.TCP_NODELAY}, option{unix.SOL_SOCKET, unix.SO_KEEPALIVE}
		idle, userTimeout  = option{unix.IPPROTO_TCP, unix.TCP_KEEPIDLE}, option{unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT}
		receive, send      = option{unix.SOL_SOCKET, unix.SO_RCVBUF}, option{unix.SOL_SOCKET, unix.SO_SNDBUF}
		hops               = option{unix.IPPROTO_IP, unix.IP_TTL}
	)
	setHops := func(fd uintptr) error { return unix.SetsockoptInt(int(fd), hops.level, hops.name, 9) }
	sizes, doubled := transport.SocketOptions{ReceiveBuffer: 20000, SendBuffer: 30000}, map[option]int{receive: 40000, send: 60000}
	for _, c := range []struct {
		network string
		set     transport.SocketOptions
		want    map[option]int
	}{
		{"tcp", transport.SocketOptions{}, map[option]int{noDelay: 1, keepAlive: 1, idle: 15, userTimeout: 0}},
		{"tcp", transport.SocketOptions{Nagle: true, KeepAlive: -1}, map[option]int{noDelay: 0, keepAlive: 0}},
		{"tcp", transport.SocketOptions{KeepAlive: time.Minute, UserTimeout: time.Minute, Control: setHops}, map[option]int{idle: 60, userTimeout: 60000, hops: 9}},
		{"tcp", sizes, doubled},
		{"unix", sizes, doubled},
	} {
		for _, open := range []func(string, spying, transport.Options) (*watched, *farEnd){s.pair, s.dialledPair} {
			w, _ := open(c.network, s.spy(nil), transport.Options{Socket: c.set})
			for o, want := range c.want {
				got, err := unix.GetsockoptInt(s.descriptorOf(w), o.level, o.name)
				require.NoError(s, err)
				assert.Equal(s, want, got, "option %v on %s", o, c.network)
			}
		}
	}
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

func (s *scene) descriptorLimit() {
	s.freeze()
	var limit syscall.Rlimit
	require.NoError(s, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	require.NoError(s, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 128, Max: limit.Max}))
	s.Cleanup(func() { assert.NoError(s, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) })
	h := s.spy(echoInput)
	server := s.listen("unix", h, transport.Options{})
	existing, existingPeer := s.join(server, h)

	resume := server.PauseAccepting()
	s.connect(server.Addr()) // the accept that may be under way takes this one
	waiting := []*farEnd{s.connect(server.Addr()), s.connect(server.Addr())}
	var fillers []int
	for fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0); err == nil; fd, err = unix.Dup(fd) {
		fillers = append(fillers, fd)
	}
	free := sync.OnceFunc(func() {
		for _, fd := range fillers {
			sys.Close(int32(fd))
		}
	})
	defer free()
	resume()

	for range 2 {
		s.rests()
		existingPeer.ping()
		s.pass(time.Second)
	}
	_, err := transport.DialWait(looptest.Context(s), s.loop(), schemeAddress(server.Addr()), h, transport.DialConfig{})
	assert.ErrorIs(s, err, syscall.EMFILE)
	require.LessOrEqual(s, server.Stats().Accepted, uint64(2))
	existing.staysOpen()
	free()
	s.pass(time.Second)
	for _, peer := range waiting {
		peer.ping()
	}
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
		_, err := transport.Listen(s.loop(), s.address("unix"), h, config)
		assert.ErrorContains(s, err, named)
	}
	_, err := transport.Listen(s.loop(), loopbackTCP, nil, transport.Config{})
	assert.ErrorContains(s, err, "handler is nil")
}
