package connrules

import (
	"cmp"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

const (
	// overfull is more than a Unix socket takes, and leaves output above the
	// default high watermark.
	overfull = mib

	loopbackTCP = "tcp://127.0.0.1:0"
	sceneTick   = time.Millisecond
)

// A scene is one test's loop, servers and peers. When it ends, it checks that every
// open had one close and that no buffer or mapping is left.
type scene struct {
	*testing.T
	config loop.Config // of loops that have not started yet
	clock  looptest.Clock
	tap    rig.Tap
	blocks atomic.Int64 // pooled, and not given back
	main   *loop.Loop

	mu      sync.Mutex
	watched []*watched
	servers []*transport.Server
}

func newScene(t *testing.T, factory backend.Factory) *scene {
	s := &scene{T: t}
	s.config = loop.Config{
		NewBackend: s.tap.Over(factory), WheelTick: sceneTick, SlowThreshold: -1, Logger: slog.New(slog.DiscardHandler),
		OnPanic: func(p *loop.PanicError) { t.Errorf("%v\n%s", p, p.Stack) },
	}
	mapped, stopTally := mappings(), buffer.Tally(&s.blocks)
	t.Cleanup(func() {
		stopTally()
		assert.Zero(t, s.blocks.Load(), "leaked buffers")
		assert.Equal(t, mapped, mappings(), "leaked mappings")
		for _, w := range s.watched {
			assert.Equal(t, 1, w.count("close"), "closes of one connection")
			assert.Equal(t, "close", w.history()[len(w.history())-1], "the last event")
		}
		for _, server := range s.servers {
			assert.Zero(t, server.Stats().Conns)
			assert.Zero(t, server.Stats().Buffered)
		}
	})
	return s
}

// loop returns the scene's loop, which starts on first use.
func (s *scene) loop() *loop.Loop {
	if s.main == nil {
		s.main = looptest.Start(s, s.config)
	}
	return s.main
}

func (s *scene) group(loops int) *loop.Group {
	return looptest.StartGroup(s, loop.GroupConfig{Config: s.config, Loops: loops})
}

// freeze gives the loop a clock that only pass moves.
func (s *scene) freeze() { s.config.Clock = s.clock.Now }

// pass lets time go by, and the wheel's tick on top.
func (s *scene) pass(d time.Duration) {
	s.settle()
	s.clock.Pass(s, s.loop(), d+sceneTick)
	s.settle()
}

// settle lets the loop act on all that has reached it. A Unix socket delivers
// within the sender's call, so afterwards a test can say what has not happened.
func (s *scene) settle() {
	for range 3 {
		s.tap.Exact.Store(true)
		s.clock.Pass(s, s.loop(), 0)
	}
}

// rests fails unless the loop stops running rounds.
func (s *scene) rests() {
	s.Helper()
	s.settle()
	const sightings = 22 // more than Until makes without sleeping, so real time passes
	seen, rounds := 0, uint64(0)
	s.until("the loop rests", func() bool {
		if now := s.loop().Stats().Rounds; now != rounds {
			seen, rounds = 0, now
		} else if s.tap.SleepingFor.Load() != 0 {
			seen++
		}
		return seen > sightings
	})
}

func (s *scene) on(fn func()) {
	s.Helper()
	looptest.On(s, s.loop(), fn)
}

func (s *scene) until(what string, holds func() bool) {
	s.Helper()
	looptest.Until(s, what, holds)
}

// background runs fn on a goroutine, and returns a function that waits for its error.
func (s *scene) background(fn func() error) (wait func() error) {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	return func() error {
		s.Helper()
		return looptest.Await(s, result)
	}
}

func (s *scene) tempPath() string { return rig.TempPath(s) }

func (s *scene) tempFile(content []byte) *os.File {
	file, err := os.Create(s.tempPath())
	require.NoError(s, err)
	s.Cleanup(func() { _ = file.Close() }) // the test may have closed it
	_, err = file.Write(content)
	require.NoError(s, err)
	return file
}

// address returns a free one on "tcp" or "unix". TCP cannot stand in on a frozen clock, since
// it goes on making progress in real time.
func (s *scene) address(network string) string {
	if network == "unix" && s.config.Clock != nil {
		rig.UnixSockets.Need(s)
	}
	return rig.FreeAddress(s, network)
}

func schemeAddress(addr net.Addr) string { return addr.Network() + "://" + addr.String() }

// overBoth makes a check run over TCP and then over a Unix socket.
func overBoth(check func(s *scene, network string)) func(*scene) {
	return func(s *scene) {
		for _, network := range rig.StreamNetworks() {
			s.Log("over", network)
			check(s, network)
		}
	}
}

// standInBuffer makes TCP hold about as little as the Unix sockets that it stands in for.
const standInBuffer = 64 * kib

func withSmallBuffers(config transport.Config) transport.Config {
	if socket := &config.Socket; !rig.UnixSockets.Present() {
		socket.SendBuffer, socket.ReceiveBuffer = cmp.Or(socket.SendBuffer, standInBuffer/2), cmp.Or(socket.ReceiveBuffer, standInBuffer)
	}
	return config
}

func (s *scene) listenOn(loops loop.Set, address string, h transport.Handler, config transport.Config) *transport.Server {
	s.Helper()
	server, err := transport.Listen(loops, address, h, withSmallBuffers(config))
	require.NoError(s, err)
	s.servers = append(s.servers, server)
	return server
}

func (s *scene) listen(network string, h transport.Handler, options transport.Options) *transport.Server {
	s.Helper()
	return s.listenOn(s.loop(), s.address(network), h, transport.Config{Options: options})
}

// join connects a new peer, and returns both ends.
func (s *scene) join(server *transport.Server, h spying) (*watched, *farEnd) {
	s.Helper()
	peer := s.connect(server.Addr())
	return h.next(), peer
}

// pair returns both ends of a connection to a new server.
func (s *scene) pair(network string, h spying, options transport.Options) (*watched, *farEnd) {
	s.Helper()
	return s.join(s.listen(network, h, options), h)
}

// dial connects the scene's loop to addr.
func (s *scene) dial(addr net.Addr, h spying, options transport.Options) *watched {
	s.Helper()
	_, err := transport.DialWait(looptest.Context(s), s.loop(), schemeAddress(addr), h, transport.DialConfig{Options: withSmallBuffers(transport.Config{Options: options}).Options})
	require.NoError(s, err)
	return h.next()
}

// dialledPair is pair with the loop as the client.
func (s *scene) dialledPair(network string, h spying, options transport.Options) (*watched, *farEnd) {
	s.Helper()
	listener := s.netListen(network)
	return s.dial(listener.Addr(), h, options), s.accept(listener)
}

// wrapBackend puts wrap between the loop and its backend.
func (s *scene) wrapBackend(wrap func(backend.Backend) backend.Backend) {
	s.config.NewBackend = rig.Wrapped(s.config.NewBackend, wrap)
}

// relay links two connections both ways, and has each forward its input to the other.
func (s *scene) relay(network string, options transport.Options) (in, out *watched, client, upstream *farEnd) {
	forward := s.spy(func(c *transport.Conn, data []byte) int { return echoInput(c.State().(*transport.Conn), data) })
	in, client = s.pair(network, forward, options)
	out, upstream = s.dialledPair(network, forward, options)
	s.on(func() {
		in.SetState(out.Conn)
		out.SetState(in.Conn)
		in.Link(out.Conn)
		out.Link(in.Conn)
	})
	return in, out, client, upstream
}
