// Package loop is an event loop that shares its time between I/O and tasks.
//
// A [Loop] is one goroutine that repeats a round: select (wait for I/O), process
// (handle it), runTasks, and tail tasks. Its I/O ratio sets how long tasks may run
// for each unit of time spent on I/O, so that neither can starve the other. All
// callbacks run on that goroutine, one at a time, and must not block.
//
// Package transport puts connections on a loop.
package loop

import (
	"context"
	"errors"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"github.com/petermattis/goid"
	"golang.org/x/sys/cpu"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/mpsc"
	"github.com/fairloop/fairloop/internal/pace"
	"github.com/fairloop/fairloop/internal/wakeup"
)

var (
	// ErrQueueFull means that a task was refused because its queue is at its bound.
	ErrQueueFull = errors.New("loop: task queue is full")
	// ErrClosed means that work was refused because of a shutdown.
	ErrClosed = errors.New("loop: closed")
	// ErrNilTask means that a function argument was nil.
	ErrNilTask = errors.New("loop: task is nil")
	// ErrWouldBlock means that a call that waits was made on a loop's goroutine.
	ErrWouldBlock = errors.New("loop: this call would block a loop's goroutine")
)

// A Loop runs I/O callbacks, tasks and timers on one goroutine.
type Loop struct {
	// Written rarely, and read by every producer.
	config    Config
	choice    choice
	goroutine int64
	gate      wakeup.Gate
	state     atomic.Uint32
	ratio     atomic.Int32
	done      chan struct{}
	lingerer  pace.Lingerer

	tasks, tails mpsc.Queue
	full         fullQueue
	posts        inbox[queuedJob]
	timers       timerQueue
	shutdown     shutdown
	watchdog     watchdog

	// The rest is written by the loop's goroutine alone.
	_       cpu.CacheLinePad
	anchor                //nolint:unused // loopio.Of uses its method
	now     time.Duration // the latest reading of the clock
	io      ioState
	share   share
	runner  runner
	wheel   wheel
	repair  repair
	waiter  waiter
	stats   counters
	exiting bool // a callback has called runtime.Goexit
}

// run is the loop.
func (l *Loop) run() {
	for l.advanceShutdown() {
		if l.selectEvents() {
			l.process()
		}
		l.runSteps()
		l.flush()
		l.sendBulk()
		l.moveDueTimers()
		l.runTasks()
		l.flush()
		l.stats.endRound()
		l.yield()
		l.flush() // what those goroutines wrote
	}
	l.terminate()
}

// New starts a loop. The zero Config works, on every system.
func New(config Config) (*Loop, error) { return start(config, func() {}) }

// start calls terminated just before the loop's Done is closed.
func start(config Config, terminated func()) (*Loop, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	l := &Loop{config: config, done: make(chan struct{})}
	l.ratio.Store(int32(config.IORatio))
	l.tasks.Init(config.QueueSize)
	l.tails.Init(config.QueueSize)
	l.full.room.L = &l.full.mu
	l.timers.next.Store(int64(never))
	l.wheel.next = never
	l.io.init(l)

	started := make(chan error)
	go pprof.Do(context.Background(), pprof.Labels(profileLabel, config.Name), func(context.Context) {
		if err := l.open(); err != nil {
			started <- err
			return
		}
		goroutines.Store(l.goroutine, l)
		close(started)
		defer func() {
			if l.State() == Terminated { // or else a panic is ending the process
				goroutines.Delete(l.goroutine)
				terminated()
				close(l.done)
			}
		}()
		defer l.abortAfterGoexit()
		l.run()
	})
	if err := <-started; err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Loop) open() (err error) {
	if err := checkIdentityOnce(); err != nil {
		return err
	}
	l.goroutine = goid.Get()
	l.initWatchdog()
	l.tick()
	l.enter(PhaseSelect)
	if l.io.backend, l.choice, err = choose(l.config); err != nil {
		return err
	}
	loopio.Of(l).Opener = l.io.backend.Network()
	if err := l.initWaiting(); err != nil {
		return errors.Join(err, l.io.backend.Close(nil))
	}
	return nil
}

// Name returns the name used in logs and profiles. It is goroutine-safe.
func (l *Loop) Name() string { return l.config.Name }

// Backend returns the backend in use, or Auto for one from Config.NewBackend. It
// is goroutine-safe.
func (l *Loop) Backend() backend.Kind { return l.choice.kind }

// FallbackReason returns why Auto did not pick io_uring, or nil. It is
// goroutine-safe.
func (l *Loop) FallbackReason() error { return l.choice.fallback }

// Loop returns l, which makes it an [Origin]. It is goroutine-safe.
func (l *Loop) Loop() *Loop { return l }

// Next returns l, which makes it a [Set] of one. It is goroutine-safe.
func (l *Loop) Next() *Loop { return l }

// Loops returns l alone, which makes it a [Set] of one. It is goroutine-safe.
func (l *Loop) Loops() []*Loop { return []*Loop{l} }
