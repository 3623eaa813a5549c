//go:build instrumented

package planted

import (
	"context"
	"errors"
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance"
	"github.com/fairloop/fairloop/conformance/planted/step"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

func init() {
	flag.DurationVar(&looptest.Patience, "patience", looptest.Patience, "how long to wait for something that must happen")
}

func TestSuite(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) { conformance.Run(t, looptest.Factory(kind)) })
}

type flushFunc func()

func (f flushFunc) Flush() { f() }

// Each of these must get its task run, by a loop that is about to sleep.
var submissions = map[string]func(l *loop.Loop, task func()) error{
	"task":    (*loop.Loop).Execute,
	"tail":    (*loop.Loop).ExecuteTail,
	"control": func(l *loop.Loop, task func()) error { return loopio.Of(l).Post(task) },
	"step":    func(l *loop.Loop, task func()) error { return loopio.Of(l).Step(task) },
	"lazy, filling half of the queue": func(l *loop.Loop, task func()) error {
		return errors.Join(l.ExecuteLazy(func() {}), l.ExecuteLazy(task))
	},
	"timer": func(l *loop.Loop, task func()) error {
		_, err := l.Schedule(0, task)
		return err
	},
	"flush": func(l *loop.Loop, task func()) error {
		loopio.Of(l).RequestFlush(flushFunc(task))
		return nil
	},
	"shutdown": func(l *loop.Loop, task func()) error {
		expired, cancel := context.WithTimeout(context.Background(), 0)
		defer cancel()
		defer func() { _ = l.Shutdown(expired) }() // it cannot finish while the loop is held
		return l.OnShutdown(task)
	},
}

// A sleepWatcher marks a blocking wait as one more point.
type sleepWatcher struct {
	backend.Backend
	onSleep func()
}

func (w sleepWatcher) Wait(timeout time.Duration) (backend.Outcome, error) {
	if timeout != 0 {
		w.onSleep()
	}
	return w.Backend.Wait(timeout)
}

// TestSubmitAtEveryPoint holds a whole loop at each point between its last task and
// its sleep, and submits from another goroutine just then.
func TestSubmitAtEveryPoint(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		for name, submit := range submissions {
			t.Run(name, func(t *testing.T) {
				point := 1
				for submitAt(t, kind, point, submit) {
					point++
				}
				require.Greater(t, point, 10, "the hook is not being called")
			})
		}
	})
}

// submitAt reports whether the loop passed that many points before its sleep.
func submitAt(t *testing.T, kind backend.Kind, point int, submit func(*loop.Loop, func()) error) (reached bool) {
	var (
		l    *loop.Loop
		left int // points until the submission; only the loop touches it
	)
	ran := make(chan struct{})
	submitNow := func() {
		left = 0
		submitted := make(chan error)
		go func() { submitted <- submit(l, func() { close(ran) }) }()
		assert.NoError(t, <-submitted)
	}
	l = looptest.Start(t, loop.Config{IORatio: 100, Spin: -1, QueueSize: 4, NewBackend: func() (backend.Backend, error) {
		inner, err := looptest.Factory(kind)()
		return sleepWatcher{inner, func() {
			if left > 0 {
				submitNow()
			}
		}}, err
	}})
	hook := func(bool) {
		if l.InLoop() && left > 0 {
			if left--; left == 0 {
				reached = true
				submitNow()
			}
		}
	}
	step.Hook.Store(&hook)
	defer step.Hook.Store(nil)
	returned := make(chan struct{})
	require.NoError(t, l.Execute(func() {
		<-returned // or the end of this Execute could be what wakes the loop
		left = point
	}))
	close(returned)
	looptest.Await(t, ran)
	require.NoError(t, l.Shutdown(looptest.Context(t)))
	return reached
}
