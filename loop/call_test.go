package loop_test

import (
	"context"
	"io"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

func TestCallReturnsWhatTheTaskDid(t *testing.T) {
	l := looptest.Start(t, loop.Config{OnPanic: func(*loop.PanicError) {}})
	onLoop, err := loop.Call(looptest.Context(t), l, func() (bool, error) { return l.InLoop(), io.EOF })
	assert.True(t, onLoop)
	assert.Equal(t, io.EOF, err)

	_, err = loop.Call(looptest.Context(t), l, func() (int, error) { panic("on purpose") })
	var panicked *loop.PanicError
	require.ErrorAs(t, err, &panicked)
	assert.EqualError(t, panicked, "panic: on purpose")
}

func TestCallEndsWithItsContext(t *testing.T) {
	l := looptest.Start(t, loop.Config{})
	release := looptest.Block(t, l)
	ctx, cancel := context.WithCancel(t.Context())
	runs, result := 0, make(chan error, 1)
	call := func() {
		_, err := loop.Call(ctx, l, func() (int, error) {
			runs++
			return 0, nil
		})
		result <- err
	}
	go call()
	looptest.Until(t, "the task is queued", func() bool { return l.Stats().PendingTasks == 1 })
	cancel()
	assert.Equal(t, context.Canceled, looptest.Await(t, result))
	call()
	assert.Equal(t, context.Canceled, looptest.Await(t, result))
	release()
	looptest.On(t, l, func() { assert.Equal(t, 1, runs, "only the one that was queued runs") })
}

// Such a caller comes to linger, which must not reach a task's own submissions.
func TestSubmitAndWaitInATightLoop(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		l := looptest.Start(t, loop.Config{Backend: kind})
		answers := make(chan int, 1)
		for i := range 3000 {
			answer := func() { answers <- i }
			task := answer
			if i%1000 == 999 {
				task = func() { assert.NoError(t, l.Execute(answer)) }
			}
			require.NoError(t, l.Execute(task))
			require.Equal(t, i, <-answers)
		}
	})
}
