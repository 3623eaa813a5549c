package looprules

import (
	"context"
	"fmt"
	"sync"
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

// ranRound is what a step returns when it ran a round instead of going to sleep.
const ranRound time.Duration = 0

// A stepper runs a real loop one round at a time on a manual clock. Between steps
// the loop is parked inside its backend's Wait: in a round's first poll, or in a
// sleep. The test and the callbacks take turns, so they share memory freely.
type stepper struct {
	*loop.Loop
	t     testing.TB
	clock looptest.Clock
	// readingCost is what each of the loop's readings of the clock takes.
	readingCost atomic.Int64
	tap         rig.Tap
	trace       []string

	parked    chan time.Duration
	resume    chan bool // whether to await I/O
	unleashed chan struct{}
	// unleash lets the loop run freely from now on.
	unleash func()
	rounds  uint64 // completed when it last parked
}

func startStepper(t testing.TB, factory backend.Factory, config loop.Config) *stepper {
	s := &stepper{t: t, parked: make(chan time.Duration), resume: make(chan bool), unleashed: make(chan struct{})}
	s.unleash = sync.OnceFunc(func() { close(s.unleashed) })
	started := make(chan struct{})
	s.tap.Wait = func(inner backend.Backend, timeout time.Duration) (backend.Outcome, error) {
		<-started
		return s.wait(inner, timeout)
	}
	s.rounds = ^uint64(0) // unlike any count, so that the first poll parks
	config.NewBackend, config.Clock, config.Spin = s.tap.Over(factory), s.readClock, -1
	if config.OnSlow == nil {
		config.SlowThreshold = -1
	}
	s.Loop = looptest.Start(t, config)
	t.Cleanup(s.unleash)
	close(started)
	looptest.Await(t, s.parked)
	return s
}

func (s *stepper) readClock() time.Duration {
	s.clock.Advance(time.Duration(s.readingCost.Load()))
	return s.clock.Now()
}

func (s *stepper) wait(inner backend.Backend, timeout time.Duration) (backend.Outcome, error) {
	rounds := s.Stats().Rounds
	if timeout == 0 && rounds == s.rounds {
		return inner.Wait(0)
	}
	s.rounds = rounds
	var awaitIO bool
	select {
	case s.parked <- timeout:
	case <-s.unleashed:
	}
	select {
	case awaitIO = <-s.resume:
	case <-s.unleashed:
		return inner.Wait(timeout)
	}
	rig.Recheck(inner)
	outcome, err := inner.Wait(0)
	for end := time.Now().Add(looptest.Patience); awaitIO && outcome != backend.Ready && err == nil && time.Now().Before(end); {
		outcome, err = inner.Wait(time.Millisecond)
	}
	if outcome == backend.Nothing && timeout != 0 {
		outcome = backend.Woken
	}
	return outcome, err
}

// proceed resumes the loop until it parks again. It returns ranRound, or the
// timeout of the sleep that the loop began for lack of work.
func (s *stepper) proceed(awaitIO bool) time.Duration {
	s.t.Helper()
	patience := time.NewTimer(looptest.Patience)
	defer patience.Stop()
	for resume := s.resume; ; resume = nil {
		select {
		case resume <- awaitIO:
		case timeout := <-s.parked:
			return timeout
		case <-s.Done():
			return ranRound
		case <-patience.C:
			s.t.Fatalf("the round did not end; its trace is %q", s.trace)
		}
	}
}

func (s *stepper) step() time.Duration { return s.proceed(false) }

// round runs one round without I/O events, and returns its trace.
func (s *stepper) round() []string {
	s.t.Helper()
	require.Equal(s.t, ranRound, s.step(), "the loop slept although work was due")
	return s.takeTrace()
}

// roundWith runs one round in which w receives input, and returns its trace.
func (s *stepper) roundWith(w *rawConn, input string) []string {
	s.t.Helper()
	rig.PeerWrites(s.t, w.peer, input)
	s.proceed(true)
	return s.takeTrace()
}

// settle runs rounds until the loop sleeps, and returns their trace.
func (s *stepper) settle() []string {
	s.t.Helper()
	for rounds := 0; s.step() == ranRound && s.State() != loop.Terminated; rounds++ {
		require.Less(s.t, rounds, 1<<16, "the loop never sleeps")
	}
	return s.takeTrace()
}

// pass moves the clock on, and settles.
func (s *stepper) pass(d time.Duration) []string {
	s.t.Helper()
	s.clock.Advance(d)
	return s.settle()
}

// on runs fn on the loop, in a round of its own, and returns that round's trace.
func (s *stepper) on(fn func()) []string {
	s.t.Helper()
	require.NoError(s.t, s.ExecuteTail(fn))
	return s.round()
}

func (s *stepper) note(format string, args ...any) {
	s.trace = append(s.trace, fmt.Sprintf(format, args...))
}

func (s *stepper) takeTrace() []string {
	trace := s.trace
	s.trace = nil
	return trace
}

// task returns a task that notes its name and takes cost on the clock.
func (s *stepper) task(name string, cost time.Duration) func() {
	return func() {
		s.note("%s", name)
		s.clock.Advance(cost)
	}
}

// queue submits count tasks of one cost.
func (s *stepper) queue(count int, cost time.Duration) {
	s.t.Helper()
	for range count {
		require.NoError(s.t, s.Execute(s.task("task", cost)))
	}
}

// attach puts a connection on the loop, in a round of its own.
func (s *stepper) attach(onData func(w *rawConn, data []byte)) *rawConn {
	s.t.Helper()
	w := newRawConn(s.t, "tcp", s.Loop, onData)
	s.on(w.open)
	return w
}

func (s *stepper) schedule(delay time.Duration, task func()) *loop.Timer {
	s.t.Helper()
	timer, err := s.Schedule(delay, task)
	require.NoError(s.t, err)
	return timer
}

func (s *stepper) beginShutdown() []string {
	return s.on(func() { assert.NoError(s.t, s.Shutdown(context.Background())) })
}
