package connrules

import (
	"io"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var fairnessRules = slices.Concat(
	across("Connections/Turns/Downloads", (*scene).downloadsTakeTurns, plainUnix, secureUnix),
	across("Connections/OwnWork/NewClientsPassQueuedTasks", (*scene).newClientsPassTasks, plainTCP, secureTCP),
	[]rule{
		{"Connections/Turns/PipelinedRequests", (*scene).pipelinesTakeTurns},
		{"Connections/OwnWork/DialAndAbortPassQueuedTasks", (*scene).dialAndAbortPassTasks},
		{"Connections/Stuck/FirstLoop", servedDespiteLoop(0, transport.Config{})},
		{"Connections/Stuck/AnotherLoop", servedDespiteLoop(1, transport.Config{})},
		{"Connections/Stuck/UnreportedAndLeastLoaded", (*scene).servedDespiteUnreportedLoop},
		{"Connections/Stuck/ReusePort", servedDespiteLoop(1, transport.Config{ReusePort: true})},
	},
)

// downloadsTakeTurns runs on a clock by which sending a byte takes a nanosecond, so
// that a turn is about a megabyte on any machine.
func (s *scene) downloadsTakeTurns(m medium) {
	const size, taskCost = 300 * kib, 10 * time.Microsecond
	var metered atomic.Pointer[site]
	sent := func() time.Duration {
		if at := metered.Load(); at != nil {
			return time.Duration(at.Stats().BytesOut)
		}
		return 0
	}
	s.config.Clock = func() time.Duration { return s.clock.Now() + sent() }
	l, h, file := s.loop(), s.spy(nil), s.tempFile(rig.Payload(size))
	at := s.serve(l, m, h, transport.Config{Options: transport.Options{Socket: roomySender}})
	metered.Store(at)
	conns, peers := make([]*watched, 60), make([]*farEnd, 60)
	for i := range conns {
		peers[i] = at.visit()
		conns[i] = h.next()
	}

	var (
		task             func()
		last, longestGap time.Duration
		finished         = make(chan time.Duration, 1)
	)
	total := time.Duration(len(conns) * size)
	task = func() {
		now := sent()
		if last, longestGap = now, max(longestGap, now-last); now >= total {
			finished <- s.clock.Now()
			return
		}
		s.clock.Advance(taskCost)
		_ = l.Execute(task) // unless the test has failed
	}
	s.on(func() {
		for _, w := range conns {
			assert.NoError(s, w.SendFile(file, 0, size))
		}
		task()
	})
	taskTime := looptest.Await(s, finished)
	assert.Less(s, longestGap, 4*time.Millisecond, "a task waited for all downloads")
	assert.Greater(s, taskTime, total/2, "the downloads earned the tasks too little")
	for _, peer := range peers {
		peer.expect(rig.Payload(size))
	}
}

// bury queues more tasks on l than a test has patience for. They cost nothing once
// the test has ended.
func (s *scene) bury(l *loop.Loop) {
	ended := s.Context()
	task := func() {
		if ended.Err() == nil {
			<-time.After(time.Millisecond)
		}
	}
	for range 2 * looptest.Patience / time.Millisecond {
		require.NoError(s, l.Execute(task))
	}
}

func (s *scene) newClientsPassTasks(m medium) {
	g := s.group(2)
	at := s.serve(g, m, s.spy(echoInput), transport.Config{})
	for _, l := range g.Loops() {
		s.bury(l)
	}
	for range 4 {
		at.visit().ping()
	}
}

func (s *scene) pipelinesTakeTurns() {
	s.freeze()
	const requests = 1000
	inRound := map[uint64]int{}
	w, peer := s.pair("unix", s.spy(func(c *transport.Conn, data []byte) int {
		s.clock.Advance(100 * time.Microsecond)
		inRound[c.Loop().Stats().Rounds]++
		return echoInput(c, data[:1])
	}), transport.Options{})
	require.NoError(s, peer.write(rig.Payload(requests)))
	peer.finish()
	peer.expect(rig.Payload(requests))
	w.closesWith(io.EOF)
	assert.Less(s, slices.Max(slices.Collect(maps.Values(inRound))), requests/4)
}

func (s *scene) dialAndAbortPassTasks() {
	s.bury(s.loop())
	w, peer := s.dialledOver(secureTCP, s.spy(echoInput))
	peer.ping()
	w.Abort()
	w.closesWith(transport.ErrAborted)
}

func servedDespiteLoop(stuck int, config transport.Config) func(*scene) {
	return func(s *scene) {
		if config.ReusePort {
			rig.ReusePort.Need(s)
		}
		s.config.SlowThreshold = 50 * time.Millisecond
		g := s.group(2)
		at := s.serve(g, plainTCP, s.spy(echoInput), config)
		looptest.Block(s, g.Loops()[stuck])
		// The first of them come before anybody can know that the loop is stuck.
		for range 2 {
			var peers []*farEnd
			for range 16 {
				peers = append(peers, s.connect(at.Addr()))
			}
			for _, peer := range peers {
				peer.ping()
			}
		}
	}
}

// With slow reports off, the stuck loop goes on looking like the best choice.
func (s *scene) servedDespiteUnreportedLoop() {
	g := looptest.StartGroup(s, loop.GroupConfig{Config: s.config, Loops: 2, Balance: loop.LeastLoaded})
	at := s.serve(g, plainTCP, s.spy(echoInput), transport.Config{})
	looptest.Block(s, g.Loops()[0])
	for range 4 {
		at.visit().ping()
	}
}
