package transport

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/fifo"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

const (
	// maxHomes bounds a shard's cache, since a wildcard can have any number of local addresses.
	maxHomes = 1024
	// arrivalsPerStep keeps a burst of connections from being one long step.
	arrivalsPerStep = 8
)

type homeKey struct {
	local    backend.Address
	peerName string
}

// A shard is a server's part on one loop.
type shard struct {
	server            *Server
	home              home // all but the addresses
	bytesIn, bytesOut atomic.Uint64
	joined            bool // it holds the loop

	mu        sync.Mutex
	arrivals  fifo.Queue[backend.Stream] // each holds the loop
	announced bool                       // a step is on its way to take them
	unmoved   bool                       // none has been taken since the last rescue

	// The loop's.
	take        func() // takeArrivals, bound once
	homes       map[homeKey]*home
	lastArrival time.Duration
	slot        uint32
	attached    bool
}

func newShard(server *Server, l *loop.Loop, handler Handler) *shard {
	s := &shard{server: server, homes: map[homeKey]*home{}}
	s.take = s.takeArrivals
	s.home = home{
		loop: l, io: loopio.Of(l), handler: handler, options: &server.config.Options,
		origin: accepted, roster: server.budget.addRoster(), shard: s,
	}
	return s
}

// join lets the shard hear of its loop's shutdown, and keeps that draining until the accept
// queue has been served.
func (s *shard) join() {
	io := s.home.io
	s.home.unix = backend.AddressOf(s.server.Addr()).IsUnix()
	if s.joined = io.Hold() == nil; !s.joined || io.Step(s.attach) != nil {
		s.Stop(loopio.StageAbort)
	}
}

func (s *shard) attach() {
	var err error
	s.slot, err = s.home.io.Attach(s)
	if s.attached = err == nil; !s.attached {
		s.Stop(loopio.StageAbort)
	}
}

func (s *shard) part() {
	io := s.home.io
	if s.joined {
		io.Release()
	}
	_ = io.Step(func() { // a loop refuses only once nothing is attached
		if s.attached {
			io.Detach(s.slot)
		}
	})
}

// Complete is never called: the slot has no socket.
func (*shard) Complete(*backend.Event) {}

func (s *shard) Stop(stage loopio.Stage) { s.server.stopAccepting(stage) }

// deliver hands the loop a connection. It is goroutine-safe.
func (s *shard) deliver(stream backend.Stream) {
	if s.home.io.Hold() != nil {
		s.turnAway(stream)
		return
	}
	s.mu.Lock()
	s.arrivals.Push(stream)
	announced := s.announced
	s.announced = true
	s.mu.Unlock()
	if !announced {
		s.announce()
	}
}

func (s *shard) announce() {
	if s.home.io.Step(s.take) == nil {
		return
	}
	for stream, ok := s.nextArrival(); ok; stream, ok = s.nextArrival() {
		s.turnAway(stream)
		s.home.io.Release()
	}
}

// turnAway closes a connection whose loop was aborted before it arrived.
func (s *shard) turnAway(stream backend.Stream) {
	s.home.io.Network().Close(stream.FD)
	s.server.change(func() { s.server.arrivals-- })
	s.server.forget()
}

func (s *shard) nextArrival() (stream backend.Stream, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unmoved = false
	if s.announced = s.arrivals.Len() > 0; s.announced {
		stream = s.arrivals.Pop()
	}
	return stream, s.announced
}

// takeArrivals takes one at a time, so that the rest can be rescued if an OnOpen gets stuck.
func (s *shard) takeArrivals() {
	for range arrivalsPerStep {
		stream, ok := s.nextArrival()
		if !ok {
			return
		}
		s.server.change(func() { s.server.arrivals-- })
		s.receive(stream)
	}
	s.announce()
}

func (s *shard) receive(stream backend.Stream) {
	c, err := newConn(s.homeAt(stream.Local, stream.Peer), stream)
	if err != nil {
		s.home.io.Release()
		s.server.forget()
		return
	}
	s.lastArrival = s.home.loop.Now()
	c.greet(&s.server.config)
	if stage := loopio.Stage(s.server.stage.Load()); stage != 0 {
		(*connOwner)(c).Stop(stage)
	}
}

// takeStranded returns the arrivals if the loop has taken none since the last call, and reports
// whether there were any. It is goroutine-safe.
func (s *shard) takeStranded() (stranded []backend.Stream, waiting bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting = s.arrivals.Len() > 0
	for s.unmoved && s.arrivals.Len() > 0 {
		stranded = append(stranded, s.arrivals.Pop())
	}
	s.unmoved = s.arrivals.Len() > 0
	return stranded, waiting
}

// homeAt returns the home that has these addresses.
func (s *shard) homeAt(local, peer backend.Address) *home {
	key := homeKey{local, peerName(peer)}
	h := s.homes[key]
	if h == nil {
		if len(s.homes) == maxHomes {
			clear(s.homes)
		}
		h = s.home.at(local, peer)
		s.homes[key] = h
	}
	return h
}
