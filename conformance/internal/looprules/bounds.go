package looprules

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

var boundRules = []rule{
	{"Bounds/Bound/Full", checkBound},
	{"Bounds/Bound/Bypass", checkBoundBypass},
	{"Bounds/Bound/Hook", checkRejectionHook},
	{"Bounds/Bound/Wait", checkWaitWhenFull},
	{"Bounds/NoWait", checkNoWait},
	{"Bounds/ExactlyOnce/Queued", checkQueuedAtShutdown},
	{"Bounds/ExactlyOnce/Race", checkRaceWithShutdown},
}

func checkBound(t *testing.T, factory backend.Factory) {
	for _, size := range []int{1, 3, 1025} {
		s := startStepper(t, factory, loop.Config{QueueSize: size})
		for range 2 { // the room comes back
			for _, submit := range []func(func()) error{s.Execute, s.ExecuteTail} {
				for range size {
					require.NoError(t, submit(s.task("accepted", 0)))
				}
				assert.ErrorIs(t, submit(s.task("refused", 0)), loop.ErrQueueFull)
			}
			assert.ErrorIs(t, s.ExecuteLazy(s.task("refused", 0)), loop.ErrQueueFull)
			assert.Equal(t, 2*size, s.Stats().PendingTasks)
			assert.Len(t, s.settle(), 2*size)
		}
		assert.EqualValues(t, 6, s.Stats().Rejections)
	}
}

func checkBoundBypass(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{QueueSize: 1})
	pool, err := loop.NewPool(loop.PoolConfig{Workers: 1})
	require.NoError(t, err)
	s.queue(1, 0)
	require.NoError(t, loopio.Of(s).Post(s.task("control", 0)))
	require.NoError(t, loop.Submit(pool, s.Loop, func() (string, error) { return "result", nil }, func(r string, _ error) { s.note("%s", r) }))
	require.NoError(t, pool.Shutdown(looptest.Context(t)))
	s.schedule(0, s.task("timer", 0))
	assert.Equal(t, []string{"task", "control", "result", "timer"}, s.settle())
}

func checkRejectionHook(t *testing.T, factory backend.Factory) {
	var (
		rejected []func()
		verdict  error
	)
	s := startStepper(t, factory, loop.Config{QueueSize: 1, OnReject: func(task func()) error {
		rejected = append(rejected, task)
		return verdict
	}})
	s.queue(1, 0)
	assert.NoError(t, s.Execute(s.task("rejected", 0)))
	_, err := loop.Call(looptest.Context(t), s.Loop, func() (any, error) { return nil, nil })
	assert.ErrorIs(t, err, loop.ErrQueueFull, "a hook that drops tasks must not leave Call waiting")
	verdict = errors.New("the hook's own")
	assert.Equal(t, verdict, s.Execute(func() {}))
	assert.Equal(t, []string{"task"}, s.settle())
	require.Len(t, rejected, 2)
	require.NoError(t, s.Execute(rejected[0]))
	assert.Equal(t, []string{"rejected"}, s.settle())
}

func checkWaitWhenFull(t *testing.T, factory backend.Factory) {
	l := looptest.Start(t, loop.Config{NewBackend: factory, QueueSize: 2, WaitWhenFull: true})
	var wg sync.WaitGroup
	tasks, ran := rig.Effort(300, 50), 0
	ways := []func(func()) error{l.Execute, l.Execute, l.ExecuteLazy, l.ExecuteTail}
	for _, submit := range ways {
		wg.Go(func() {
			for range tasks {
				assert.NoError(t, submit(func() { ran++ }))
			}
		})
	}
	submitted := make(chan struct{})
	go func() {
		wg.Wait()
		close(submitted)
	}()
	looptest.Await(t, submitted)
	require.NoError(t, l.Shutdown(looptest.Context(t)))
	assert.Equal(t, len(ways)*tasks, ran)
	assert.Zero(t, l.Stats().Rejections)
}

func checkNoWait(t *testing.T, factory backend.Factory) {
	config := loop.Config{NewBackend: factory, QueueSize: 1, WaitWhenFull: true}
	l, full := looptest.Start(t, config), looptest.Start(t, config)
	looptest.Block(t, full)
	require.NoError(t, full.Execute(func() {}))
	looptest.On(t, l, func() {
		assert.NoError(t, l.Execute(func() {}))
		for _, target := range []*loop.Loop{l, full} {
			assert.ErrorIs(t, target.Execute(func() {}), loop.ErrQueueFull)
			_, err := loop.Call(context.Background(), target, func() (any, error) { return nil, nil })
			assert.ErrorIs(t, err, loop.ErrWouldBlock)
			assert.NoError(t, target.Shutdown(context.Background()))
			assert.Equal(t, loop.Draining, target.State(), "on a loop, Shutdown only begins")
		}
	})
	looptest.Await(t, l.Done())
}

func checkQueuedAtShutdown(t *testing.T, factory backend.Factory) {
	l := looptest.Start(t, loop.Config{NewBackend: factory, IORatio: 100})
	// Tasks that resubmit themselves are in the queue whenever intake stops.
	var refusals []error
	ways := []func(func()) error{l.Execute, l.ExecuteLazy, l.ExecuteTail, loopio.Of(l).Post, loopio.Of(l).Step}
	for _, submit := range ways {
		var again func()
		again = func() {
			if err := submit(again); err != nil {
				refusals = append(refusals, err)
			}
		}
		require.NoError(t, submit(again))
	}
	require.NoError(t, l.Shutdown(looptest.Context(t)))
	assert.Equal(t, slices.Repeat([]error{loop.ErrClosed}, len(ways)), refusals, "each ran until it was refused")
}

func checkRaceWithShutdown(t *testing.T, factory backend.Factory) {
	for i := range rig.Effort(40, 6) {
		l := looptest.Start(t, loop.Config{NewBackend: factory, QueueSize: 64, WaitWhenFull: i%2 == 0})
		var (
			accepted, ran, running atomic.Int64
			started                = make(chan struct{}, 1)
		)
		task := func() {
			if ran.Add(1) == int64(1+i) {
				started <- struct{}{}
			}
		}
		for _, submit := range []func(func()) error{l.Execute, l.ExecuteLazy, l.ExecuteTail} {
			running.Add(1)
			go func() {
				defer running.Add(-1)
				for err := submit(task); !errors.Is(err, loop.ErrClosed); err = submit(task) {
					if err == nil {
						accepted.Add(1)
					} else {
						runtime.Gosched()
					}
				}
			}()
		}
		looptest.Await(t, started)
		require.NoError(t, l.Shutdown(looptest.Context(t)))
		looptest.Until(t, "every submitter is refused", func() bool { return running.Load() == 0 })
		require.Equal(t, accepted.Load(), ran.Load())
	}
}
