package looprules

import (
	"runtime"
	"runtime/debug"
	"slices"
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

var neighbourRules = []rule{
	{"Neighbour/Asleep", checkSleeperHoldsNoProcessor},
	{"Neighbour/Busy", checkYield},
	{"Neighbour/Spinning", checkYieldWhileSpinning},
	{"Neighbour/Share", checkShareAmongGoroutines},
	{"Spin/Pays", checkSpinPays},
	{"Spin/InVain", checkSpinInVain},
}

// Each task readies a goroutine on the only processor, and a timer wakes the loop
// soon after. Were the processor kept through such short sleeps, the goroutines
// would run only when the loop yields, after hundreds of them.
func checkSleeperHoldsNoProcessor(t *testing.T, factory backend.Factory) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const sleeps = 100
	l := looptest.Start(t, loop.Config{NewBackend: factory, Spin: -1})
	var (
		ran           atomic.Int64
		started, late int64
		task          func()
	)
	finished := make(chan struct{})
	task = func() {
		if ran.Load() < started-1 {
			late++
		}
		if started++; started > sleeps {
			close(finished)
			return
		}
		go ran.Add(1)
		_, err := l.Schedule(200*usec, task)
		assert.NoError(t, err)
	}
	require.NoError(t, l.Execute(task))
	looptest.Await(t, finished)
	assert.Less(t, late, int64(sleeps/4), "goroutines waited through two sleeps of the loop")
}

func checkYield(t *testing.T, factory backend.Factory) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	// On a loaded machine the runtime may preempt the loop inside a task, which
	// then rightly counts the pause as its own. A loop that never yields gets
	// nothing but such pauses.
	for range 10 {
		if waited, charged := yieldOnce(t, factory); waited <= 5*time.Millisecond && !charged {
			return
		}
	}
	t.Error("a busy loop did not let a goroutine run, or charged its time to tasks or I/O")
}

// yieldOnce readies a goroutine beside a busy loop. It returns how long that
// waited on the loop's clock, and whether the loop counted its time.
func yieldOnce(t *testing.T, factory backend.Factory) (waited time.Duration, charged bool) {
	var clock looptest.Clock
	l := looptest.Start(t, loop.Config{NewBackend: factory, Clock: clock.Now, SlowThreshold: -1})
	ran, idle := make(chan struct{}), make(chan struct{})
	var busy func()
	busy = func() {
		clock.Advance(10 * time.Microsecond)
		select {
		case <-ran:
			close(idle)
		default:
			_ = l.Execute(busy) // it fails only once the test has
		}
	}
	require.NoError(t, l.Execute(func() {
		go func() {
			waited = clock.Now()
			clock.Advance(time.Hour)
			close(ran)
		}()
		busy()
	}))
	looptest.Await(t, idle)
	require.NoError(t, l.Shutdown(looptest.Context(t)))
	stats := l.Stats()
	return waited, stats.IOTime+stats.TaskTime >= time.Hour
}

func checkYieldWhileSpinning(t *testing.T, factory backend.Factory) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var (
		clock looptest.Clock
		polls int // until a goroutine is readied
	)
	waited := make(chan time.Duration, 1)
	p := &rig.Tap{Wait: func(inner backend.Backend, timeout time.Duration) (backend.Outcome, error) {
		clock.Advance(10 * usec)
		if polls--; polls == 0 {
			start := clock.Now()
			go func() { waited <- clock.Now() - start }()
		}
		return inner.Wait(timeout)
	}}
	l := looptest.Start(t, loop.Config{NewBackend: p.Over(factory), Clock: clock.Now, Spin: time.Hour, SlowThreshold: -1})
	// Left to the runtime's preemption, a goroutine would wait for thousands of polls.
	waits := make([]time.Duration, 9)
	for i := range waits {
		require.NoError(t, l.Execute(func() { polls = 50 })) // past the yields that precede a spin
		waits[i] = looptest.Await(t, waited)
	}
	slices.Sort(waits)
	assert.LessOrEqual(t, waits[len(waits)/2], 5*msec, "the median of %v", waits)
}

// A goroutine takes 10 ms of the clock whenever it runs, as a busy one does.
func checkShareAmongGoroutines(t *testing.T, factory backend.Factory) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	// The collector's goroutines would wait too, and be taken to have used half of the time.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	runtime.GC()
	const slice, turns = 10 * msec, 50
	var (
		clock  looptest.Clock
		worked atomic.Int64
		busy   func()
	)
	l := looptest.Start(t, loop.Config{NewBackend: factory, Clock: clock.Now, SlowThreshold: -1})
	busy = func() {
		clock.Advance(50 * usec)
		worked.Add(int64(50 * usec))
		_ = l.Execute(busy) // until the shutdown refuses it
	}
	require.NoError(t, l.Execute(busy))
	shares := make([]time.Duration, turns)
	for i := range shares {
		before := worked.Load()
		for clock.Advance(slice); worked.Load() == before; {
			runtime.Gosched()
		}
		shares[i] = time.Duration(worked.Load() - before)
	}
	slices.Sort(shares)
	assert.InDelta(t, slice, shares[turns/2], float64(slice/2), "the median of %v", shares)
}

func checkSpinPays(t *testing.T, factory backend.Factory) {
	l, p := rig.StartTapped(t, factory, loop.Config{Spin: time.Hour})
	looptest.Until(t, "the loop has spun", func() bool { return p.Polls.Load() > 100 })
	looptest.On(t, l, func() {})
	assert.Zero(t, p.Sleeps.Load()+p.Wakes.Load(), "a spinning loop finds work by itself")

	s := startStepper(t, factory, loop.Config{})
	s.settle()
	assert.EqualValues(t, 1, s.tap.Polls.Load(), "with spinning off it polls once")
}

// Work comes only once the loop sleeps, so no spin finds any. One shows as polls
// in a row.
func checkSpinInVain(t *testing.T, factory backend.Factory) {
	const sleeps = 200
	var polls, spins int
	p := &rig.Tap{Wait: func(inner backend.Backend, timeout time.Duration) (backend.Outcome, error) {
		if polls++; timeout != 0 {
			polls = 0
		} else if polls == 4 {
			spins++
		}
		return inner.Wait(timeout)
	}}
	l := looptest.Start(t, loop.Config{NewBackend: p.Over(factory), Spin: 200 * usec})
	for range sleeps {
		p.AwaitSleep(t)
		looptest.On(t, l, func() {})
	}
	looptest.On(t, l, func() { assert.Less(t, spins, sleeps/4) })
}
