package looprules

import (
	"math"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

var timerRules = []rule{
	{"Order/Timers/Order", checkTimerOrder},
	{"Order/Timers/NeverEarly", checkTimerNeverEarly},
	{"Order/Timers/RealClock", checkTimersOnRealClock},
	{"Order/Timers/Budget", checkTimerBudget},
	{"Order/Timers/Extremes", checkTimerExtremes},
	{"Order/Timers/FixedRate", checkFixedRate},
	{"Order/Timers/FixedDelay", checkFixedDelay},
	{"Order/Timers/Cancel", checkTimerCancel},
	{"Order/Timers/Reset", checkTimerReset},
	{"Order/Timers/CancelRace", checkTimerCancelRace},
	{"Order/Timers/RandomCancels", checkRandomCancels},
	{"Order/Timers/NotStarved", checkTimerNotStarved},
}

func checkTimerOrder(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{})
	for i, delay := range []time.Duration{3, 1, 2, 1, 3, 2, 1} {
		s.schedule(delay*msec, func() { s.note("%d", i) })
	}
	s.clock.Advance(time.Second)
	s.queue(1, 0)
	assert.Equal(t, []string{"task", "1", "3", "6", "2", "5", "0", "4"}, s.round())
}

func checkTimerNeverEarly(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{})
	s.schedule(msec, s.task("timer", 0))
	s.queue(1, 0)
	assert.Equal(t, []string{"task"}, s.pass(msec-1))
	assert.Equal(t, []string{"timer"}, s.pass(1))
	assert.Empty(t, s.pass(time.Hour))
}

func checkTimersOnRealClock(t *testing.T, factory backend.Factory) {
	l := looptest.Start(t, loop.Config{NewBackend: factory, Spin: -1, WheelTick: msec})
	for _, delay := range []time.Duration{usec, 300 * usec, 2 * msec} {
		start, fired := time.Now(), make(chan time.Duration, 2)
		fire := func() { fired <- time.Since(start) }
		_, err := l.Schedule(delay, fire)
		require.NoError(t, err)
		looptest.On(t, l, func() { l.NewTimeout(fire).Reset(delay) })
		assert.GreaterOrEqual(t, min(looptest.Await(t, fired), looptest.Await(t, fired)), delay)
	}
}

func checkTimerBudget(t *testing.T, factory backend.Factory) {
	r := startRatioRig(t, factory, 50)
	r.queue(1, 10*usec)
	for range 3 {
		r.schedule(0, r.task("timer", 10*usec))
	}
	r.handler = func() { r.clock.Advance(20 * usec) }
	assert.Equal(t, []string{"task", "timer"}, r.roundWith(r.conn, "x"))
	r.queue(1, 10*usec)
	assert.Equal(t, []string{"timer", "timer"}, r.roundWith(r.conn, "x"), "they keep their place in the queue")
}

func checkTimerExtremes(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{})
	s.pass(time.Hour)
	s.schedule(0, s.task("zero", 0))
	s.schedule(math.MinInt64, s.task("negative", 0))
	longest := s.schedule(math.MaxInt64, s.task("longest", 0))
	periodic, err := s.ScheduleAtFixedRate(0, math.MaxInt64, s.task("periodic", 0))
	require.NoError(t, err)
	assert.Equal(t, []string{"zero", "negative", "periodic"}, s.settle())
	s.on(func() { s.NewTimeout(s.task("timeout", 0)).Reset(math.MaxInt64) })
	assert.Empty(t, s.pass(10*365*24*time.Hour))
	assert.Equal(t, backend.Forever, s.step())
	assert.True(t, longest.Cancel())
	assert.True(t, periodic.Cancel())
}

// stallingRuns returns the start times, in milliseconds, of a 100 ms periodic
// timer whose first run takes 401 ms.
func stallingRuns(s *stepper, schedule func(delay, period time.Duration, task func()) (*loop.Timer, error)) (starts []int64) {
	_, err := schedule(100*msec, 100*msec, func() {
		if starts = append(starts, s.clock.Now().Milliseconds()); len(starts) == 1 {
			s.clock.Advance(401 * msec)
		}
	})
	require.NoError(s.t, err)
	for steps := 0; len(starts) < 7 && steps < 100; steps++ {
		s.clock.Advance(s.step())
	}
	return starts
}

func checkFixedRate(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{})
	assert.Equal(t, []int64{100, 501, 501, 501, 501, 600, 700}, stallingRuns(s, s.ScheduleAtFixedRate))
}

func checkFixedDelay(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{})
	assert.Equal(t, []int64{100, 601, 701, 801, 901, 1001, 1101}, stallingRuns(s, s.ScheduleWithFixedDelay))
}

func checkTimerCancel(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{})
	waiting, queued, fired := s.schedule(msec, s.task("waiting", 0)), s.schedule(0, s.task("queued", 0)), s.schedule(0, s.task("fired", 0))
	assert.True(t, waiting.Cancel())
	assert.False(t, waiting.Cancel())
	require.NoError(t, s.Execute(func() { assert.True(t, queued.Cancel(), "it is due, but has not started") }))
	var once, periodic *loop.Timer
	once = s.schedule(0, func() { s.note("once: %v", once.Cancel()) })
	periodic, err := s.ScheduleAtFixedRate(0, msec, func() { s.note("periodic: %v", periodic.Cancel()) })
	require.NoError(t, err)
	assert.Equal(t, []string{"fired", "once: false", "periodic: true"}, s.pass(time.Second))
	assert.False(t, fired.Cancel())
	assert.Zero(t, s.Stats().PendingTimers)
}

func checkTimerReset(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{})
	timer := s.schedule(time.Hour, s.task("timer", 0))
	s.settle()
	assert.True(t, timer.Reset(msec))
	assert.EqualValues(t, 1, s.tap.Wakes.Load(), "an earlier deadline wakes the loop")
	require.NoError(t, s.Execute(func() { assert.True(t, timer.Reset(time.Minute), "it is due, but has not started") }))
	assert.Empty(t, s.pass(msec))
	assert.Empty(t, s.pass(time.Minute-1))
	assert.Equal(t, []string{"timer"}, s.pass(1))
	assert.False(t, timer.Reset(0))

	var periodic *loop.Timer
	periodic, err := s.ScheduleAtFixedRate(0, msec, func() { s.note("periodic: %v", periodic.Reset(time.Second)) })
	require.NoError(t, err)
	assert.Equal(t, []string{"periodic: true"}, s.pass(0))
	assert.Empty(t, s.pass(time.Second-1))
	assert.Equal(t, []string{"periodic: true"}, s.pass(1))
	assert.True(t, periodic.Cancel())
	assert.False(t, periodic.Reset(0))
	assert.Empty(t, s.pass(time.Hour))
}

func checkTimerCancelRace(t *testing.T, factory backend.Factory) {
	l := looptest.Start(t, loop.Config{NewBackend: factory})
	outcomes := make([]atomic.Int32, 8*rig.Effort(600, 60))
	timers := make([]*loop.Timer, len(outcomes))
	for i := range timers {
		var err error
		timers[i], err = l.Schedule(0, func() { outcomes[i].Add(1) })
		require.NoError(t, err)
		if earlier := i - i%8; i%8 == 7 {
			for j := earlier; j <= i; j++ {
				if timers[j].Cancel() {
					outcomes[j].Add(1)
				}
			}
		}
	}
	last := make(chan struct{})
	_, err := l.Schedule(0, func() { close(last) })
	require.NoError(t, err)
	looptest.Await(t, last)
	for i := range outcomes {
		require.EqualValues(t, 1, outcomes[i].Load(), "timer %d either ran or was cancelled", i)
	}
}

func checkRandomCancels(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{IORatio: 100})
	const timers, periods = 5000, 10
	random := rand.New(rand.NewPCG(1, 2))
	runs, lifetimes := make([]int, timers), make([]int, timers)
	var cancels [periods + 1][]*loop.Timer
	for i := range timers {
		timer, err := s.ScheduleAtFixedRate(1+time.Duration(random.Int64N(int64(msec))), msec, func() { runs[i]++ })
		require.NoError(t, err)
		lifetimes[i] = random.IntN(periods + 1)
		cancels[lifetimes[i]] = append(cancels[lifetimes[i]], timer)
	}
	for _, due := range cancels {
		for _, timer := range due {
			require.True(t, timer.Cancel())
		}
		s.pass(msec)
	}
	assert.Equal(t, lifetimes, runs)
}

func checkTimerNotStarved(t *testing.T, factory backend.Factory) {
	for _, ratio := range []int{1, 50, 100} {
		s := startStepper(t, factory, loop.Config{IORatio: ratio})
		var again func()
		again = func() {
			s.clock.Advance(10 * usec)
			_ = s.Execute(again) // until the shutdown refuses it
		}
		require.NoError(t, s.Execute(again))
		s.schedule(200*usec, s.task("timer", 0))
		for len(s.round()) == 0 {
			require.Less(t, s.clock.Now(), 300*usec, "at ratio %d", ratio)
		}
	}
}
