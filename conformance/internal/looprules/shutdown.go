package looprules

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

var shutdownRules = []rule{
	{"Bounds/Shutdown/Order", checkShutdownOrder},
	{"Bounds/Shutdown/Afterwards", checkAfterShutdown},
	{"Bounds/Shutdown/QuietPeriod", checkQuietPeriod},
	{"Bounds/Shutdown/Deadline", checkShutdownDeadline},
}

// A stageWatcher is an owner that notes the stages, and leaves at one of them.
type stageWatcher struct {
	*stepper
	slot         uint32
	seen, leaves loopio.Stage
}

func watchStages(s *stepper, leaves loopio.Stage) {
	w := &stageWatcher{stepper: s, leaves: leaves}
	s.on(func() {
		var err error
		w.slot, err = loopio.Of(s).Attach(w)
		assert.NoError(s.t, err)
	})
}

func (w *stageWatcher) Complete(*backend.Event) {}

func (w *stageWatcher) Stop(stage loopio.Stage) {
	if stage > w.seen {
		w.seen = stage
		w.note("%s", map[loopio.Stage]string{loopio.StageDrain: "drain", loopio.StageFinish: "finish", loopio.StageAbort: "abort"}[stage])
	}
	if stage >= w.leaves {
		loopio.Of(w).Detach(w.slot)
	}
}

func checkShutdownOrder(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{IORatio: 100, OnPanic: func(*loop.PanicError) {}})
	inState := func(name string) func() { return func() { s.note("%s while %v", name, s.State()) } }
	watchStages(s, loopio.StageFinish)
	release := s.Hold()
	distant := s.schedule(time.Hour, inState("distant timer"))
	require.NoError(t, s.OnShutdown(func() { panic("a hook's panic does not stop the next") }))
	require.NoError(t, s.OnShutdown(func() { s.note("hook, timer still waiting: %v", distant.Cancel()) }))
	require.NoError(t, s.OnShutdown(inState("hook")))
	assert.Equal(t, loop.Running, s.State())

	assert.Equal(t, []string{"drain"}, s.beginShutdown())
	s.schedule(msec, inState("timer"))
	require.NoError(t, s.Execute(inState("task")))
	assert.Equal(t, []string{"task while draining", "timer while draining"}, s.pass(msec))

	require.NoError(t, s.ExecuteTail(func() {
		release()
		release() // does nothing
		assert.NoError(t, s.ExecuteTail(inState("tail")))
		assert.NoError(t, s.Execute(inState("task")))
	}))
	assert.Equal(t, []string{
		"finish", "task while stopping", "tail while stopping", "hook, timer still waiting: false", "hook while stopping",
	}, s.settle())
	assert.Equal(t, loop.Terminated, s.State())
}

func checkAfterShutdown(t *testing.T, factory backend.Factory) {
	l := looptest.Start(t, loop.Config{NewBackend: factory})
	w := newRawConn(t, "tcp", l, (*rawConn).write)
	looptest.On(t, l, w.open)
	first, ctx := make(chan error), looptest.Context(t)
	go func() { first <- l.Shutdown(ctx) }()
	require.NoError(t, l.Shutdown(ctx))
	require.NoError(t, looptest.Await(t, first))
	require.NoError(t, l.Shutdown(ctx))
	assert.Equal(t, loop.Terminated, l.State())
	_, err := w.peer.Read(make([]byte, 1))
	assert.Equal(t, io.EOF, err)

	for _, submit := range []func(func()) error{l.Execute, l.ExecuteLazy, l.ExecuteTail, l.Dispatch, l.OnShutdown, loopio.Of(l).Post, loopio.Of(l).Step} {
		assert.ErrorIs(t, submit(func() {}), loop.ErrClosed)
	}
	_, err = l.Schedule(0, func() {})
	assert.ErrorIs(t, err, loop.ErrClosed)
	_, err = loop.Call(ctx, l, func() (any, error) { return nil, nil })
	assert.ErrorIs(t, err, loop.ErrClosed)
}

func checkQuietPeriod(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{QuietPeriod: time.Second})
	_, err := s.ScheduleAtFixedRate(0, 100*msec, func() { _ = s.Execute(func() {}) })
	require.NoError(t, err)
	s.beginShutdown()
	for range 30 {
		s.pass(100 * msec)
		s.queue(1, 0)
	}
	s.pass(time.Second - 1)
	assert.Equal(t, loop.Draining, s.State(), "other goroutines extend it")
	s.pass(1)
	assert.Equal(t, loop.Terminated, s.State(), "the loop's own submissions do not")
}

func checkShutdownDeadline(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{QuietPeriod: time.Hour})
	watchStages(s, loopio.StageAbort)
	defer s.Hold()()
	assert.Equal(t, []string{"drain"}, s.beginShutdown())
	s.settle()

	s.queue(3, time.Second)
	expired, cancel := context.WithTimeout(context.Background(), 0)
	defer cancel()
	assert.Equal(t, context.DeadlineExceeded, s.Shutdown(expired))
	assert.Equal(t, []string{"task", "abort", "task", "task"}, s.settle(), "accepted tasks still run")
	assert.Equal(t, loop.Terminated, s.State(), "neither a hold nor the quiet period outlasts the deadline")
}
