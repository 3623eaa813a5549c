package loop_test

import (
	"context"
	"io"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

// A poolRig submits numbered work that ends when the test says so.
type poolRig struct {
	t       *testing.T
	loop    *loop.Loop
	pool    *loop.Pool
	results chan int
}

func startPoolRig(t *testing.T, config loop.PoolConfig) *poolRig {
	looptest.CheckLeaks(t)
	l := looptest.Start(t, loop.Config{OnPanic: func(*loop.PanicError) {}})
	pool, err := loop.NewPool(config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, pool.Shutdown(looptest.Context(t))) })
	return &poolRig{t, l, pool, make(chan int, 16)}
}

func (r *poolRig) submit(origin loop.Origin, number int) (finish func(), err error) {
	finished := make(chan struct{})
	finish = sync.OnceFunc(func() { close(finished) })
	r.t.Cleanup(finish)
	return finish, loop.Submit(r.pool, origin, func() (int, error) {
		<-finished
		assert.False(r.t, loop.OnAnyLoop())
		return number, nil
	}, func(number int, _ error) {
		assert.True(r.t, r.loop.InLoop())
		r.results <- number
	})
}

func (r *poolRig) accept(origin loop.Origin, number int) (finish func()) {
	finish, err := r.submit(origin, number)
	require.NoError(r.t, err)
	return finish
}

func TestResultsComeInOrderOnlyOnRequest(t *testing.T) {
	r := startPoolRig(t, loop.PoolConfig{Workers: 2})
	ordered := loop.InOrder(r.loop)
	finishFirst := r.accept(ordered, 1)
	r.accept(ordered, 2)()
	r.accept(r.loop, 3)() // it gets the worker of the second, once that has finished
	assert.Equal(t, 3, looptest.Await(t, r.results))
	finishFirst()
	assert.Equal(t, 1, looptest.Await(t, r.results))
	assert.Equal(t, 2, looptest.Await(t, r.results))
}

func TestFullPoolRefusesWork(t *testing.T) {
	r := startPoolRig(t, loop.PoolConfig{Workers: 1, QueueSize: 1})
	ordered := loop.InOrder(r.loop)
	finishFirst := r.accept(ordered, 1)
	r.accept(ordered, 2)()
	_, err := r.submit(ordered, 3)
	assert.ErrorIs(t, err, loop.ErrPoolFull)
	finishFirst()
	assert.Equal(t, 1, looptest.Await(t, r.results))
	r.accept(ordered, 4)()
	require.NoError(t, r.loop.Shutdown(looptest.Context(t)), "the refusal left no hold")
	assert.Equal(t, 2, looptest.Await(t, r.results))
	assert.Equal(t, 4, looptest.Await(t, r.results), "nor a gap in the order")
}

func TestFailedWorkComesBackAsAnError(t *testing.T) {
	r := startPoolRig(t, loop.PoolConfig{Workers: 1})
	outcome := func(work func() error) error {
		result := make(chan error, 1)
		require.NoError(t, loop.Submit(r.pool, r.loop, func() (int, error) { return 0, work() }, func(_ int, err error) {
			result <- err
			panic("this does not keep the hold")
		}))
		return looptest.Await(t, result)
	}
	var panicked *loop.PanicError
	require.ErrorAs(t, outcome(func() error { panic(io.EOF) }), &panicked)
	assert.ErrorIs(t, panicked, io.EOF)
	assert.Contains(t, string(panicked.Stack), t.Name())
	assert.ErrorContains(t, outcome(func() error {
		runtime.Goexit()
		return nil
	}), "Goexit")
	assert.Equal(t, io.EOF, outcome(func() error { return io.EOF }), "the pool still has its worker")
	assert.NoError(t, r.loop.Shutdown(looptest.Context(t)))
}

func TestShutdownWaitsForResults(t *testing.T) {
	r := startPoolRig(t, loop.PoolConfig{})
	finish := r.accept(r.loop, 1)
	looptest.On(t, r.loop, func() {
		assert.NoError(t, r.loop.Shutdown(context.Background()))
		assert.NoError(t, r.pool.Shutdown(context.Background()), "on a loop it does not wait")
	})
	_, err := r.submit(r.loop, 2)
	assert.ErrorIs(t, err, loop.ErrClosed)
	looptest.On(t, r.loop, func() {})
	finish()
	looptest.Await(t, r.loop.Done())
	assert.Len(t, r.results, 1)
}

func TestShutdownPastItsDeadlineDropsResults(t *testing.T) {
	r := startPoolRig(t, loop.PoolConfig{})
	finishOrdered, finish := r.accept(loop.InOrder(r.loop), 1), r.accept(r.loop, 2)
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	assert.ErrorIs(t, r.loop.Shutdown(expired), context.DeadlineExceeded)
	looptest.Await(t, r.loop.Done())
	_, err := r.submit(r.loop, 3)
	assert.ErrorIs(t, err, loop.ErrClosed)
	assert.ErrorIs(t, r.pool.Shutdown(expired), context.DeadlineExceeded)
	finishOrdered()
	finish()
	assert.NoError(t, r.pool.Shutdown(looptest.Context(t)))
	assert.Empty(t, r.results)
}

func TestSubmitRefusesNilFunctions(t *testing.T) {
	r := startPoolRig(t, loop.PoolConfig{})
	assert.ErrorIs(t, loop.Submit(r.pool, r.loop, nil, func(int, error) {}), loop.ErrNilTask)
	assert.ErrorIs(t, loop.Submit(r.pool, r.loop, func() (int, error) { return 0, nil }, nil), loop.ErrNilTask)
}

func TestAnIdlePoolNeedsNoTimeToShutDown(t *testing.T) {
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	assert.NoError(t, startPoolRig(t, loop.PoolConfig{}).pool.Shutdown(expired))
}
