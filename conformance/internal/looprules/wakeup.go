package looprules

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

var wakeupRules = []rule{
	{"Wakeup/NeverLost/Asleep", checkWakesSleeper},
	{"Wakeup/NeverLost/Race", checkWakeRace},
	{"Wakeup/NeverLost/Lazy", checkLazy},
	{"Wakeup/Coalesced", checkCoalesced},
	{"Wakeup/Idle", checkIdle},
}

type flushFunc func()

func (f flushFunc) Flush() { f() }

// waysToWake are the calls from another goroutine that must end a sleep.
func waysToWake(l *loop.Loop) []func(func()) error {
	return []func(func()) error{
		l.Execute, l.Dispatch, l.ExecuteTail, loopio.Of(l).Post, loopio.Of(l).Step,
		func(task func()) error {
			_, err := l.Schedule(0, task)
			return err
		},
		func(task func()) error {
			loopio.Of(l).RequestFlush(flushFunc(task))
			return nil
		},
	}
}

func checkWakesSleeper(t *testing.T, factory backend.Factory) {
	l, p := rig.StartTapped(t, factory, loop.Config{Spin: -1})
	ran := make(chan struct{}, 1)
	for range 2 { // the second time it sleeps toward a later timer
		for _, submit := range waysToWake(l) {
			p.AwaitSleep(t)
			require.NoError(t, submit(func() { ran <- struct{}{} }))
			looptest.Await(t, ran)
		}
		_, err := l.Schedule(time.Hour, func() {})
		require.NoError(t, err)
	}
}

// Each submission comes while the loop is on its way back to sleep.
func checkWakeRace(t *testing.T, factory backend.Factory) {
	for _, spin := range []time.Duration{-1, 2 * usec} {
		l := looptest.Start(t, loop.Config{NewBackend: factory, Spin: spin})
		ways := waysToWake(l)
		var ran atomic.Int64
		finished := make(chan struct{}, 1)
		for i := range int64(rig.Effort(1000, 100)) {
			require.NoError(t, ways[int(i)%len(ways)](func() {
				finished <- struct{}{}
				ran.Add(1)
			}))
			for tries := 0; tries < 20_000 && ran.Load() == i; tries++ { // parking would miss the moment
				continue
			}
			looptest.Await(t, finished)
			for range i % 100 * 20 { // a delay of nanoseconds, which moves the next moment
				ran.Load()
			}
		}
	}
}

func checkLazy(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{QueueSize: 8})
	s.settle()
	for range 2 {
		require.NoError(t, s.ExecuteLazy(s.task("lazy", 0)))
	}
	assert.Zero(t, s.tap.Wakes.Load())
	assert.Empty(t, s.settle())
	s.queue(1, 0)
	assert.EqualValues(t, 1, s.tap.Wakes.Load())
	assert.Equal(t, []string{"lazy", "lazy", "task"}, s.settle())

	for range 4 {
		assert.EqualValues(t, 1, s.tap.Wakes.Load())
		require.NoError(t, s.ExecuteLazy(s.task("lazy", 0)))
	}
	assert.EqualValues(t, 2, s.tap.Wakes.Load(), "the queue is half full")
	assert.Len(t, s.settle(), 4)
}

func checkCoalesced(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{})
	ways, ran := waysToWake(s.Loop), 0
	const rounds = 20
	submitAll := func() {
		for _, submit := range ways {
			assert.NoError(t, submit(func() { ran++ }))
		}
	}
	race := func() {
		var wg sync.WaitGroup
		for range rounds {
			wg.Go(submitAll)
		}
		wg.Wait()
	}
	race()
	s.on(submitAll)
	s.settle()
	require.Zero(t, s.tap.Wakes.Load(), "the loop was awake")
	for sleeps := range int64(3) {
		race()
		require.Equal(t, sleeps+1, s.tap.Wakes.Load())
		s.settle()
	}
	assert.Equal(t, (4*rounds+1)*len(ways), ran)
	assert.EqualValues(t, 3, s.Stats().WakeupsSent)

	s.schedule(time.Second, func() {})
	s.settle()
	s.schedule(time.Minute, func() {})
	assert.EqualValues(t, 4, s.tap.Wakes.Load(), "a later timer needs no wakeup")
}

func checkIdle(t *testing.T, factory backend.Factory) {
	l, p := rig.StartTapped(t, factory, loop.Config{})
	w := newRawConn(t, "tcp", l, (*rawConn).write)
	looptest.On(t, l, w.open)
	rig.Exchange(t, w.peer, "x", "x")
	assert.Equal(t, backend.Forever, p.AwaitSleep(t), "the spin ends, and there is no tick")

	// A loop that did not really sleep would wait thousands of times meanwhile.
	before := p.Sleeps.Load()
	time.Sleep(20 * msec)
	assert.Less(t, p.Sleeps.Load()-before, int64(10), "only signals may end its wait")

	// The backend could also spin inside its wait. It may take a few windows, since
	// the collector's time counts too.
	looptest.Until(t, "the process uses next to no CPU", func() bool {
		before := rig.CPUTime(t)
		time.Sleep(20 * msec)
		return rig.CPUTime(t)-before < 2*msec
	})
}
