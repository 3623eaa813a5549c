package connrules

import (
	"bytes"
	"runtime"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

var memoryRules = slices.Concat(
	across("Connections/RealMemory/KeptInput", withinBudget(keepPartOfAFrame), plainUnix, secureUnix),
	across("Connections/RealMemory/CopiedOutput", withinBudget(writeCopies), plainUnix, secureUnix),
	across("Connections/RealMemory/OneSharedSlice", withinBudget(shareOneSlice), plainUnix, secureUnix),
	across("Connections/RealMemory/DistinctSharedSlices", withinBudget(shareDistinctSlices), plainUnix, secureUnix),
	across("Connections/RealMemory/ManySharedParts", withinBudget(shareManyParts), plainUnix),
	[]rule{
		{"Connections/RealMemory/InputAwaitingAHandshake", (*scene).inputAwaitingHandshake},
		{"Connections/RealMemory/UnfinishedHellos", (*scene).unfinishedHellos},
		{"Connections/RealMemory/IdleTLS", (*scene).idleTLS},
		{"Connections/RealMemory/BurstEvictsNobody", (*scene).burstEvictsNobody},
	},
)

const (
	// These are the stated costs of a connection outside the budget. They include
	// about a kilobyte for the test's own end.
	plainCost  = 3 * kib
	secureCost = 40 * kib

	usualClients, usualBudget = 24, mib
	frameSize                 = 200 * kib
)

// scales multiply the clients and the budget.
func scales() []int { return []int{1, 10}[:rig.Effort(2, 1)] }

// A gauge measures what the heap has gained.
type gauge struct {
	s     *scene
	start int64
}

func (s *scene) gauge() gauge {
	rig.Payload(0) // which is made on first use
	s.settle()
	return gauge{s, looptest.LiveHeap()}
}

func (g gauge) requireWithin(budget int64, clients, each int) {
	g.s.Helper()
	g.s.rests()
	const slack = 256 * kib // for the loop's scratch space
	gained, allowed := looptest.LiveHeap()-g.start, budget*5/4+int64(clients*(each+rig.SocketHeap()))+slack
	g.s.Logf("%d clients and a budget of %d KiB: %d KiB live, %d allowed", clients, budget/kib, gained/kib, allowed/kib)
	require.LessOrEqual(g.s, gained, allowed)
}

// A framer consumes whole frames. Unlike a spy it keeps nothing.
type framer struct {
	transport.BaseHandler
	opened chan *transport.Conn
}

func (h framer) OnOpen(c *transport.Conn) { h.opened <- c }

func (h framer) OnData(_ *transport.Conn, data []byte) int { return len(data) / frameSize * frameSize }

// withinBudget puts load on one connection after another, whose peers never read.
// Its errors do not matter, since the budget is meant to close some.
func withinBudget(load func(*transport.Conn, *farEnd)) func(*scene, medium) {
	return func(s *scene, m medium) {
		s.freeze()
		for _, scale := range scales() {
			h, config := framer{opened: make(chan *transport.Conn, 1)}, transport.Config{MemoryBudget: int64(scale * usualBudget)}
			config.Socket.SendBuffer = 1 // the least that the kernel allows
			at, each := s.serve(s.loop(), m, h, config), plainCost
			if m.secure {
				each = secureCost
			}
			heap := s.gauge()
			for range scale * usualClients {
				peer := at.visit()
				load(looptest.Await(s, h.opened), peer)
				s.settle()
			}
			heap.requireWithin(config.MemoryBudget, scale*usualClients, each)
			require.GreaterOrEqual(s, at.Stats().Conns, scale*2, "the budget has room for more")
		}
	}
}

func keepPartOfAFrame(_ *transport.Conn, peer *farEnd) {
	_ = peer.write(rig.Payload(frameSize * 7 / 6))
}

// The size is just past a power of two.
func writeCopies(c *transport.Conn, _ *farEnd) { _ = writeError(c, rig.Payload(140*kib)) }

func shareOneSlice(c *transport.Conn, _ *farEnd) { _ = c.WriteShared(rig.Payload(256 * kib)) }

func shareDistinctSlices(c *transport.Conn, _ *farEnd) { _ = c.WriteShared(make([]byte, 256*kib)) }

// The bytes count once, but each connection's list of them is its own.
func shareManyParts(c *transport.Conn, peer *farEnd) {
	peer.s.on(func() {
		for range 1500 {
			_ = c.WriteShared(rig.Payload(512))
		}
	})
}

func (s *scene) inputAwaitingHandshake() {
	s.freeze()
	for _, scale := range scales() {
		callback := s.newTurnstile()
		config := transport.Config{TLS: callback.hooks(), MaxHandshakes: 1, MemoryBudget: int64(scale * usualBudget / 4)}
		at := s.serve(s.loop(), secureUnix, s.spy(nil), config)
		flood := append(at.hello(), rig.Payload(frameSize)...)
		heap := s.gauge()
		for range scale * usualClients {
			s.connect(at.Addr()).offer(flood)
		}
		heap.requireWithin(config.MemoryBudget, scale*usualClients, 8*kib)
		runtime.KeepAlive(flood)
	}
}

// Package crypto/tls gathers a hello of up to 64 KiB before it looks at it.
func (s *scene) unfinishedHellos() {
	s.freeze()
	const recordSize, records = 16 * kib, 4
	const handshakeRecord, clientHello = 22, 1
	record := append([]byte{handshakeRecord, 3, 1, recordSize >> 8, 0}, make([]byte, recordSize)...)
	hello := bytes.Repeat(record, records)
	copy(hello[5:], []byte{clientHello, 1, 0, 0}) // a length of 64 KiB, of which four bytes never come
	for _, scale := range scales() {
		config := transport.Config{MemoryBudget: int64(scale * usualBudget / 4)}
		at := s.serve(s.loop(), secureUnix, s.spy(nil), config)
		heap := s.gauge()
		for range scale * usualClients {
			s.connect(at.Addr()).offer(hello)
		}
		heap.requireWithin(config.MemoryBudget, scale*usualClients, 16*kib)
	}
	runtime.KeepAlive(hello)
}

func (s *scene) idleTLS() {
	clients := rig.Effort(200, 40)
	at := s.serve(s.loop(), secureUnix, transport.HandlerFunc(echoInput), transport.Config{})
	heap := s.gauge()
	for range clients {
		at.visit().echoes(rig.Payload(frameSize))
	}
	heap.requireWithin(0, clients, secureCost)
}

// Closing the client that holds part of a message would free next to nothing.
func (s *scene) burstEvictsNobody() {
	for _, write := range []func(*transport.Conn, []byte) error{writeError, (*transport.Conn).WriteShared} {
		h := s.spy(takeLine)
		at := s.serve(s.loop(), plainUnix, h, transport.Config{MemoryBudget: mib})
		holder, holderPeer := s.join(at.Server, h)
		require.NoError(s, holderPeer.write(bytes.Repeat([]byte("x"), 4*kib)))
		conns, peers := s.crowd(at.Server, h, 40)
		s.settle()
		s.on(func() {
			for _, w := range conns {
				assert.NoError(s, write(w.Conn, bytes.Clone(rig.Payload(64*kib))))
			}
			holder.Charge(kib) // growing has the budget checked, at the height of the burst
		})
		for _, peer := range peers {
			peer.expect(rig.Payload(64 * kib))
		}
		holder.staysOpen()
	}
}
