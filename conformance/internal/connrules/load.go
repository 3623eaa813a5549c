package connrules

import (
	"cmp"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/internal/race"
	"github.com/fairloop/fairloop/transport"
)

var loadRules = []rule{
	{"Connections/Memory/BroadcastToClientsThatDoNotRead", (*scene).broadcastLevelsOff},
	{"Load/ManyConnections", (*scene).manyConnections},
	{"Load/PushesFromGoroutines", (*scene).pushesFromGoroutines},
	{"Load/PingAmongFloods", (*scene).pingAmongFloods},
	{"Load/EchoDoesNotAllocate", (*scene).echoDoesNotAllocate},
	{"Load/IdleConnectionsCostNoWork", (*scene).idleCostsNothing},
}

// crowd connects up to count peers, as far as the descriptor limit allows.
func (s *scene) crowd(server *transport.Server, h spying, count int) (conns []*watched, peers []*farEnd) {
	const spare = 200
	if room := (rig.DescriptorLimit(s) - spare) / 2; room < count {
		require.Positive(s, room, "the descriptor limit is too low")
		s.Logf("the descriptor limit allows only %d of %d connections", room, count)
		count = room
	}
	for range count {
		w, peer := s.join(server, h)
		conns, peers = append(conns, w), append(peers, peer)
	}
	return conns, peers
}

func (s *scene) broadcastLevelsOff() {
	rig.UnixSockets.Need(s)
	clients := rig.Effort(10000, 200)
	h, budget := s.spy(nil), int64(clients)*2*kib
	config := transport.Config{MemoryBudget: budget}
	config.Socket.SendBuffer = 1 // the least that the kernel allows
	server := s.listenOn(s.loop(), s.address("unix"), h, config)
	conns, peers := s.crowd(server, h, clients)
	message, last := rig.Payload(kib), len(conns)-1
	for server.Stats().Conns > len(conns)/2 {
		s.on(func() {
			for _, w := range conns {
				_ = w.WriteShared(message) // the causes are read below
			}
		})
		require.NoError(s, peers[last].SetDeadline(time.Now().Add(looptest.Patience)))
		peers[last].expect(message) // by when every socket has been offered it
		s.settle()
		require.LessOrEqual(s, server.Stats().Buffered, budget)
	}
	for _, w := range conns {
		if w.Closed() {
			w.closesWith(transport.ErrMemoryBudget)
		}
	}
	conns[last].staysOpen()
}

// manyConnections has all of them become ready while the loop is held, which
// overflows a small completion queue and runs a small ring out of buffers.
func (s *scene) manyConnections() {
	h := s.spy(echoInput)
	conns, peers := s.crowd(s.listen("tcp", h, transport.Options{}), h, rig.Effort(2000, 150))
	message := func(i int) []byte { return rig.Payload(i + 1 + i%8*700)[i:] }
	release := looptest.Block(s, s.loop())
	for i, peer := range peers {
		require.NoError(s, peer.write(message(i)))
		peer.finish()
	}
	release()
	for i, peer := range peers {
		peer.expect(message(i))
		peer.expectEOF()
		conns[i].closesWith(io.EOF)
	}
}

func (s *scene) pushesFromGoroutines() {
	const pushers, size = 4, 32
	l, h := s.loop(), s.spy(nil)
	conns, peers := s.crowd(s.listen("unix", h, transport.Options{HighWatermark: 16 * size}), h, rig.Effort(1000, 40))
	_, pinger := s.pair("tcp", s.spy(echoInput), transport.Options{})
	var (
		done atomic.Bool
		all  sync.WaitGroup
	)
	stop := func() {
		done.Store(true)
		all.Wait()
	}
	defer stop()
	sent := make([]int, len(conns))
	for first := range pushers {
		all.Go(func() {
			for !done.Load() {
				for i := first; i < len(conns); i += pushers {
					if conns[i].TryWrite(rig.Payload(sent[i] + size)[sent[i]:]) == nil {
						sent[i] += size
					}
				}
				runtime.Gosched()
			}
		})
	}
	for range 5 {
		pinger.ping()
		looptest.On(s, l, func() {})
	}
	release := looptest.Block(s, l)
	for _, w := range conns {
		s.until("output that the loop has not seen passes the watermark", func() bool { return !w.Writable() })
		assert.LessOrEqual(s, w.Unsent(), int64(17*size))
	}
	stop()
	release()
	for i, peer := range peers {
		peer.expect(rig.Payload(sent[i]))
	}
}

// pingAmongFloods measures a ping's wait in the flood bytes that go before it.
func (s *scene) pingAmongFloods() {
	var flooded [3]atomic.Int64
	total := func() int64 { return flooded[0].Load() + flooded[1].Load() + flooded[2].Load() }
	for i := range flooded {
		flooder := s.connect(s.listen("tcp", transport.HandlerFunc(func(_ *transport.Conn, data []byte) int {
			flooded[i].Add(int64(len(data)))
			return len(data)
		}), transport.Options{}).Addr())
		go func() {
			for flooder.write(rig.Payload(mib)) == nil { // until the scene closes it
			}
		}()
	}
	answered := make(chan int64, 1)
	_, pinger := s.pair("tcp", s.spy(func(_ *transport.Conn, data []byte) int {
		answered <- total()
		return len(data)
	}), transport.Options{})
	for i := range rig.Effort(12, 3) {
		flood := &flooded[i%len(flooded)]
		mark := flood.Load()
		s.until("each flood advances", func() bool { return flood.Load() > mark })
		var asked int64
		s.on(func() {
			assert.NoError(s, pinger.write([]byte("?")))
			asked = total()
		})
		require.Less(s, looptest.Await(s, answered)-asked, int64(8*mib))
	}
}

func (s *scene) echoDoesNotAllocate() {
	if rig.Descriptors.Present() {
		looptest.NeedUnix(s, "each call on a socket of Windows allocates")
	}
	if race.Enabled {
		s.Skip("with -race, sync.Pool drops items at random")
	}
	server := s.listen("tcp", transport.HandlerFunc(echoInput), transport.Options{IdleTimeout: time.Hour})
	peer, message := s.connect(server.Addr()), make([]byte, 100)
	var err error
	assert.Zero(s, testing.AllocsPerRun(rig.Effort(500, 100), func() {
		writeErr := peer.write(message)
		_, readErr := io.ReadFull(peer, message)
		err = cmp.Or(err, writeErr, readErr)
	}))
	require.NoError(s, err)
}

// A meteredBackend counts the operations and events that pass through it.
type meteredBackend struct {
	backend.Backend
	work *atomic.Int64
}

func (b meteredBackend) Start(op backend.Op, s backend.Socket) {
	b.work.Add(1)
	b.Backend.Start(op, s)
}

func (b meteredBackend) Send(s backend.Socket, parts [][]byte) {
	b.work.Add(1)
	b.Backend.Send(s, parts)
}

func (b meteredBackend) Process(deliver backend.Deliver) {
	b.Backend.Process(func(event *backend.Event) {
		b.work.Add(1)
		deliver(event)
	})
}

func (s *scene) idleCostsNothing() {
	var work atomic.Int64
	s.freeze()
	s.wrapBackend(func(inner backend.Backend) backend.Backend { return meteredBackend{inner, &work} })
	h := s.spy(echoInput)
	server := s.listen("tcp", h, transport.Options{IdleTimeout: time.Hour})
	_, peer := s.join(server, h)
	measure := func() int64 {
		s.settle()
		before := work.Load()
		for range 20 {
			peer.ping()
		}
		s.pass(time.Second)
		return work.Load() - before
	}
	alone := measure()
	s.crowd(server, h, rig.Effort(500, 50))
	assert.Equal(s, alone, measure())
	assert.Zero(s, s.blocks.Load(), "idle connections hold buffers")
	s.rests()
}
