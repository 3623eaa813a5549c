package looprules

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

var earnRules = []rule{
	{"Earn/Sends", checkSendsEarn},
	{"Earn/Turns", checkTurnsEarn},
	{"Earn/Pause", checkPauseEarnsLittle},
	{"Earn/LargeFlush", checkLargeFlushEarns},
}

var turnRules = []rule{
	{"Turns/Output", checkOutputTurns},
	{"Turns/StillClock", checkTurnsOnStillClock},
	{"Turns/Timers", checkTimerTurns},
	{"Turns/LateTimer", checkLateTimer},
	{"Turns/HopelessTimer", checkHopelessTimer},
}

var ownWorkRules = []rule{
	{"OwnWork/Order", checkStepOrder},
	{"OwnWork/Turns", checkStepTurns},
}

type turnFunc func()

func (f turnFunc) TakeTurn() { f() }

// sendInBulk starts a sender with some pieces of one cost. Call it on the loop.
func (s *stepper) sendInBulk(name string, pieces int, cost time.Duration) {
	loopio.Of(s).RequestTurn(turnFunc(func() {
		if s.task(name, cost)(); pieces > 1 {
			s.sendInBulk(name, pieces-1, cost)
		}
	}))
}

func occurrences(trace []string, name string) int {
	return len(slices.DeleteFunc(slices.Clone(trace), func(other string) bool { return other != name }))
}

func checkSendsEarn(t *testing.T, factory backend.Factory) {
	for ratio, tasks := range map[int]int{20: 400, 50: 100, 80: 25, 99: 5} {
		r := startRatioRig(t, factory, ratio)
		r.tap.OnFlush = func() { r.clock.Advance(msec) }
		r.on(func() { r.conn.write([]byte("x")) })
		r.queue(500, 10*usec)
		assert.Len(t, r.round(), tasks, "at ratio %d, in a round with no event", ratio)
	}
}

func checkTurnsEarn(t *testing.T, factory backend.Factory) {
	for ratio, tasks := range map[int]int{20: 400, 50: 100, 80: 25} {
		s := startStepper(t, factory, loop.Config{IORatio: ratio})
		s.on(func() { s.sendInBulk("piece", 100, 250*usec) })
		s.queue(1000, 10*usec)
		for range 2 {
			assert.Equal(t, tasks, occurrences(s.round(), "task"), "at ratio %d", ratio)
		}
	}
}

func checkPauseEarnsLittle(t *testing.T, factory backend.Factory) {
	r := startRatioRig(t, factory, 20)
	r.queue(1000, msec)
	assert.Equal(t, []int{20}, r.tasksAfter(300*msec, 1), "in a handler")
	r.clock.Advance(300 * msec)
	assert.Equal(t, []int{20}, r.tasksAfter(0, 1), "in a poll")
	assert.Equal(t, 600*msec, r.Stats().IOTime)
}

func checkLargeFlushEarns(t *testing.T, factory backend.Factory) {
	const sockets = 5000
	s := startStepper(t, factory, loop.Config{})
	s.on(func() {
		for range sockets {
			loopio.Of(s).RequestFlush(flushFunc(func() { s.clock.Advance(10 * usec) }))
		}
	})
	s.queue(100, msec)
	assert.Len(t, s.round(), 50)
}

func checkOutputTurns(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{})
	w := s.attach((*rawConn).write)
	s.tap.OnSend = func(backend.Socket, [][]byte) { s.note("reply") }
	s.on(func() {
		s.sendInBulk("a", 3, 400*usec)
		s.sendInBulk("b", 3, 400*usec)
		s.sendInBulk("slow", 2, time.Second)
	})
	assert.Equal(t, []string{"reply", "a", "b", "slow"}, s.roundWith(w, "x"))
	assert.Equal(t, []string{"a", "b", "slow"}, s.round(), "the loop does not sleep while any wait")
	assert.Equal(t, []string{"reply", "a", "b"}, s.roundWith(w, "x"))
	assert.Equal(t, backend.Forever, s.step())

	s.on(func() { s.sendInBulk("a", 10, 400*usec) })
	assert.Len(t, s.round(), 3, "a turn ends with the first piece past a millisecond")
}

func checkTurnsOnStillClock(t *testing.T, factory backend.Factory) {
	const pieces = 5000
	s := startStepper(t, factory, loop.Config{})
	s.on(func() { s.sendInBulk("piece", pieces, 0) })
	left := pieces
	var again func()
	again = func() {
		if s.note("task"); left > 1 {
			left--
			assert.NoError(t, s.Execute(again))
		}
	}
	require.NoError(t, s.Execute(again))
	for range pieces {
		require.NoError(t, loopio.Of(s).Step(s.task("step", 0)))
	}
	first, rest := s.round(), s.settle()
	for _, name := range []string{"piece", "step", "task"} {
		assert.Less(t, occurrences(first, name), pieces, name)
		assert.Equal(t, pieces, occurrences(first, name)+occurrences(rest, name), name)
	}
}

// Moving a timer calls nothing that could move the clock, so here each reading does.
func checkTimerTurns(t *testing.T, factory backend.Factory) {
	const timers = 10_000
	for name, start := range map[string]func(s *stepper, task func()){
		"timers":   func(s *stepper, task func()) { _, _ = s.Schedule(msec, task) },
		"timeouts": func(s *stepper, task func()) { s.NewTimeout(task).Reset(time.Second) },
	} {
		s := startStepper(t, factory, loop.Config{})
		w := s.attach(func(*rawConn, []byte) { s.note("input") })
		s.on(func() {
			for range timers {
				start(s, s.task("timer", 0))
			}
		})
		s.clock.Advance(2 * time.Second)
		s.readingCost.Store(int64(100 * usec))
		first := s.round()
		stats := s.Stats()
		assert.InDelta(t, msec, stats.IOTime, float64(200*usec), name)
		assert.Positive(t, stats.PendingTasks, name)
		assert.Less(t, stats.PendingTasks, timers/2, name)
		assert.Positive(t, stats.TaskDelay, name)
		if name == "timers" {
			assert.GreaterOrEqual(t, stats.TimerDelay, time.Second)
			assert.Equal(t, timers, len(first)+stats.PendingTasks+stats.PendingTimers)
		}
		second := s.roundWith(w, "x")
		assert.Equal(t, "input", second[0], name)
		s.readingCost.Store(0)
		assert.Equal(t, timers, occurrences(slices.Concat(first, second, s.settle()), "timer"), name)
		assert.Zero(t, s.Stats().TimerDelay+time.Duration(s.Stats().PendingTasks), name)
	}
}

// keepQueueFull has 100 tasks of 100 µs resubmit themselves.
func keepQueueFull(s *stepper) {
	var again func()
	again = func() {
		s.task("task", 100*usec)()
		_ = s.Execute(again) // until the shutdown refuses it
	}
	for range 100 {
		require.NoError(s.t, s.Execute(again))
	}
}

func checkLateTimer(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{})
	keepQueueFull(s)
	_, err := s.ScheduleAtFixedRate(0, msec, s.task("timer", 20*usec))
	require.NoError(t, err)
	runs := 0
	for s.clock.Now() < 100*msec {
		inRound := occurrences(s.round(), "timer")
		require.LessOrEqual(t, inRound, 3, "it keeps to the budget")
		runs += inRound
	}
	assert.InDelta(t, 100, runs, 12, "it is behind by at most one pass through the queue")
}

func checkHopelessTimer(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{})
	keepQueueFull(s)
	_, err := s.ScheduleAtFixedRate(0, 100*usec, s.task("timer", 200*usec))
	require.NoError(t, err)
	tasks := 0
	for s.clock.Now() < 100*msec {
		tasks += occurrences(s.round(), "task")
	}
	assert.GreaterOrEqual(t, tasks, 900, "a timer that cannot catch up gets one turn in each pass")
}

func checkStepOrder(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{})
	w := s.attach(func(*rawConn, []byte) {})
	s.tap.OnSend = func(backend.Socket, [][]byte) { s.note("send") }
	s.queue(3, time.Second)
	require.NoError(t, loopio.Of(s).Post(s.task("control", 0)))
	require.NoError(t, loopio.Of(s).Step(s.task("first step", 100*usec)))
	require.NoError(t, loopio.Of(s).Step(func() {
		s.note("second step")
		w.write([]byte("x"))
	}))
	assert.Equal(t, []string{"first step", "second step", "send", "task"}, s.round())
	assert.Equal(t, 100*usec, s.Stats().IOTime)
	assert.Equal(t, []string{"task", "task", "control"}, s.settle(), "a control follows earlier tasks")
}

func checkStepTurns(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{})
	for range 100 {
		require.NoError(t, loopio.Of(s).Step(s.task("step", 250*usec)))
	}
	s.queue(100, 500*usec)
	for range 2 {
		assert.Equal(t, []string{"step", "step", "step", "step", "task", "task"}, s.round())
	}
}
