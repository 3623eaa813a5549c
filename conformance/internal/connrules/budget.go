package connrules

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

var budgetRules = []rule{
	{"Connections/RealMemory/DialledConnectionsShareABudget", (*scene).dialledShareABudget},
	{"Connections/RealMemory/HandlerDeclaresWhatItHolds", (*scene).handlerDeclaresMemory},
	{"Connections/RealMemory/SmallHoldersOutlastLargeOnes", (*scene).smallHoldersOutlast},
	{"Connections/RealMemory/StateIsFreedAfterAnEviction", (*scene).closedStateIsFreed},
}

func (s *scene) dialledShareABudget() {
	rig.UnixSockets.Need(s)
	listener, h := s.netListen("unix"), s.spy(nil)
	config := transport.DialConfig{Budget: transport.NewBudget(4 * mib)}
	dial := func(backlog int) (*watched, *farEnd) {
		_, err := transport.DialWait(looptest.Context(s), s.loop(), schemeAddress(listener.Addr()), h, config)
		require.NoError(s, err)
		w := h.next()
		w.send(rig.Payload(backlog))
		return w, s.accept(listener)
	}
	large, _ := dial(3 * mib)
	s.rests()
	small, peer := dial(2 * mib)
	large.closesWith(transport.ErrMemoryBudget)
	peer.expect(rig.Payload(2 * mib))
	small.staysOpen()
	assert.Zero(s, config.Budget.Used())
}

// holders connects clients to a server with that budget.
func (s *scene) holders(budget int64, count int) []*watched {
	h := s.spy(nil)
	conns, _ := s.crowd(s.listenOn(s.loop(), loopbackTCP, h, transport.Config{MemoryBudget: budget}), h, count)
	return conns
}

func (s *scene) handlerDeclaresMemory() {
	conns := s.holders(4*mib, 3)
	s.on(func() {
		conns[0].Charge(3 * mib)
		conns[0].Charge(0)
		conns[1].Charge(3 * mib)
		conns[2].Charge(2 * mib)
	})
	conns[1].closesWith(transport.ErrMemoryBudget)
	conns[0].staysOpen()
	conns[2].staysOpen()
}

// The second large holder comes after the first has been evicted, but just as soon.
func (s *scene) smallHoldersOutlast() {
	conns := s.holders(mib, 5)
	small, large, later := conns[:3], conns[3], conns[4]
	s.on(func() {
		small[0].Charge(64 * kib)
		small[1].Charge(32 * kib)
		large.Charge(mib)
		later.Charge(900 * kib)
		small[2].Charge(48 * kib)
	})
	large.closesWith(transport.ErrMemoryBudget)
	later.closesWith(transport.ErrMemoryBudget)
	for _, w := range small {
		w.staysOpen()
	}
}

func (s *scene) closedStateIsFreed() {
	const stateSize = 8 * mib
	h := framer{opened: make(chan *transport.Conn, 1)}
	server := s.listenOn(s.loop(), loopbackTCP, h, transport.Config{MemoryBudget: mib})
	hold := func(size int) *farEnd {
		peer := s.connect(server.Addr())
		c := looptest.Await(s, h.opened)
		s.on(func() {
			c.SetState(make([]byte, stateSize))
			c.Charge(size)
		})
		return peer
	}
	heap := s.gauge()
	survivor := hold(mib / 2)
	hold(mib).expectReset()
	survivor.hangUp()
	s.until("nothing keeps either state", func() bool { return looptest.LiveHeap()-heap.start < stateSize/2 })
}
