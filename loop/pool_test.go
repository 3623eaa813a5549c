package loop_test

import (
	"context"
	"io"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"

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

func TestPoolGrowsToItsBoundAndShrinks(t *testing.T) {
	const bound = 100
	r := startPoolRig(t, loop.PoolConfig{Workers: bound})
	workers := func() int {
		var stacks strings.Builder
		require.NoError(t, pprof.Lookup("goroutine").WriteTo(&stacks, 2))
		return strings.Count(stacks.String(), "loop.(*Pool).serve(")
	}
	assert.Zero(t, workers())
	var finishes []func()
	for i := range 2 * bound {
		finishes = append(finishes, r.accept(r.loop, i))
	}
	looptest.Until(t, "the pool has grown", func() bool { return workers() >= bound })
	assert.Equal(t, bound, workers())
	for _, finish := range finishes {
		finish()
		looptest.Await(t, r.results)
	}
	looptest.Until(t, "the pool has shrunk", func() bool { return workers() == 0 })
}

// An abortable stands for a connection.
type abortable struct {
	loop.Origin
	causes chan error
}

func (a abortable) AbortWithError(cause error) { a.causes <- cause }

func TestPanicInDoneAbortsTheOrigin(t *testing.T) {
	r := startPoolRig(t, loop.PoolConfig{})
	conn := abortable{r.loop, make(chan error, 1)}
	for _, origin := range []loop.Origin{conn, loop.InOrder(conn), loop.InOrder(loop.InOrder(conn))} {
		require.NoError(t, loop.Submit(r.pool, origin, func() (int, error) { return 0, nil }, func(int, error) { panic(io.EOF) }))
		assert.ErrorIs(t, looptest.Await(t, conn.causes), io.EOF)
	}
}

func TestTimersCannotProlongAShutdown(t *testing.T) {
	r := startPoolRig(t, loop.PoolConfig{Workers: 8})
	submitFromTimer := func(period time.Duration, origin loop.Origin) error {
		result := make(chan error, 1)
		task := sync.OnceFunc(func() {
			result <- loop.Submit(r.pool, origin, func() (int, error) { return 0, nil }, func(int, error) { r.results <- 0 })
		})
		var err error
		if period == 0 {
			_, err = r.loop.Schedule(0, task)
		} else {
			_, err = r.loop.ScheduleAtFixedRate(0, period, task)
		}
		require.NoError(t, err)
		if err = looptest.Await(t, result); err == nil {
			looptest.Await(t, r.results)
		}
		return err
	}
	proceed, chained := make(chan struct{}), make(chan error, 1)
	require.NoError(t, loop.Submit(r.pool, r.loop, func() (int, error) {
		<-proceed
		return 0, nil
	}, func(int, error) {
		chained <- loop.Submit(r.pool, r.loop, func() (int, error) { return 0, nil }, func(_ int, err error) { chained <- err })
	}))
	release := r.loop.Hold()
	looptest.On(t, r.loop, func() { assert.NoError(t, r.loop.Shutdown(context.Background())) })

	conn := abortable{Origin: r.loop}
	assert.NoError(t, submitFromTimer(time.Hour, r.loop), "a held request may depend on it")
	assert.NoError(t, submitFromTimer(0, conn))
	assert.ErrorIs(t, submitFromTimer(time.Hour, conn), loop.ErrClosed)
	release()
	assert.ErrorIs(t, submitFromTimer(0, r.loop), loop.ErrClosed, "only pool work is left")

	close(proceed)
	assert.NoError(t, looptest.Await(t, chained), "accepted work can go on")
	assert.NoError(t, looptest.Await(t, chained))
	looptest.Await(t, r.loop.Done())
}
