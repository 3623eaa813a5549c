package loop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fairloop/fairloop/internal/loopio"
)

// A State is a step in a loop's life.
type State uint32

const (
	// Running is the state of a new loop.
	Running State = iota
	// Draining loops still take tasks, timers and dials while their work ends. Only
	// timers are kept from starting pool work and dials without end.
	Draining
	// Stopping loops refuse new work and run what they have accepted.
	Stopping
	// Terminated loops have freed everything.
	Terminated
)

// String returns the state's name. It is goroutine-safe.
func (s State) String() string {
	if s > Terminated {
		return fmt.Sprintf("State(%d)", s)
	}
	return [...]string{"running", "draining", "stopping", "terminated"}[s]
}

type shutdown struct {
	mu        sync.Mutex   // orders holds and hooks against the change to Stopping
	holds     atomic.Int64 // raised only under mu
	workHolds atomic.Int64 // those of them that pool work has
	hooks     []func()
	partners  *partners

	changed    atomic.Bool // the loop should look again
	aborted    atomic.Bool
	lastSubmit atomic.Int64 // by another goroutine
	err        error        // from freeing the loop; read after done

	stage      loopio.Stage
	untold     []uint32 // slots whose owners have not heard of the stage
	drained    bool     // counted out of partners
	quietSince time.Duration
	quietTimer *Timer
}

// partners are loops that shut down together. One may serve the upstream of
// another's client, so none finishes until all have drained.
type partners struct {
	loops    []*Loop
	draining atomic.Int64
}

// State returns the loop's state. It is goroutine-safe.
func (l *Loop) State() State { return State(l.state.Load()) }

// Done is closed when the loop has terminated. It is goroutine-safe.
func (l *Loop) Done() <-chan struct{} { return l.done }

// Shutdown ends the loop in order. Listeners close; connections and pool work
// drain while tasks and timers still run; the quiet period passes; new work is
// refused; timers are cancelled; accepted tasks run; hooks run; everything is freed.
//
// If ctx ends first, connections are aborted and ctx.Err() is returned, while the
// loop goes on to run its accepted tasks; Done tells when. On any loop's goroutine
// it only begins the shutdown. It can be called again, and is goroutine-safe.
func (l *Loop) Shutdown(ctx context.Context) error { return shutDown(ctx, l.Loops()) }

func shutDown(ctx context.Context, loops []*Loop) error {
	p := &partners{loops: loops}
	p.draining.Store(int64(len(loops)))
	done := make([]<-chan struct{}, len(loops))
	for i, l := range loops {
		if done[i] = l.done; !l.beginShutdown(p) {
			p.leave()
		}
	}
	onLoop := OnAnyLoop()
	err := loopio.AwaitShutdown(ctx, onLoop, p.abort, done...)
	if err != nil || onLoop {
		return err
	}
	for _, l := range loops {
		err = errors.Join(err, l.shutdown.err)
	}
	return err
}

func (p *partners) abort() (anyLeft bool) {
	if !slices.ContainsFunc(p.loops, func(l *Loop) bool { return l.State() != Terminated }) {
		return false
	}
	for _, l := range p.loops {
		l.shutdown.aborted.Store(true)
		l.nudge()
	}
	return true
}

func (p *partners) leave() {
	if p.draining.Add(-1) == 0 {
		for _, l := range p.loops {
			l.nudge()
		}
	}
}

func (l *Loop) beginShutdown(p *partners) bool {
	defer l.nudge()
	l.shutdown.mu.Lock()
	defer l.shutdown.mu.Unlock()
	if l.State() != Running {
		return false
	}
	l.shutdown.partners = p
	l.state.Store(uint32(Draining))
	return true
}

func (l *Loop) nudge() {
	l.shutdown.changed.Store(true)
	l.wake()
}

// OnShutdown adds a hook, which runs on the loop after its last task, in the order
// added. It is goroutine-safe.
func (l *Loop) OnShutdown(hook func()) error {
	if hook == nil {
		return ErrNilTask
	}
	l.shutdown.mu.Lock()
	defer l.shutdown.mu.Unlock()
	if l.State() >= Stopping {
		return ErrClosed
	}
	l.shutdown.hooks = append(l.shutdown.hooks, hook)
	return nil
}

func (l *Loop) noteAttached(slot uint32) {
	if s := &l.shutdown; s.stage != 0 {
		s.untold = append(s.untold, slot)
		s.changed.Store(true)
	}
}

func (l *Loop) extendQuiet() {
	if l.config.QuietPeriod > 0 && !l.InLoop() {
		l.shutdown.lastSubmit.Store(int64(l.Now()))
	}
}

// advanceShutdown is called between rounds, and reports whether to run another.
func (l *Loop) advanceShutdown() bool {
	s := &l.shutdown
	if state := l.State(); state != Draining {
		return state == Running
	}
	s.changed.Store(false)
	aborted := s.aborted.Load()
	l.reach(loopio.StageDrain)
	if !s.drained && (aborted || s.holds.Load() == 0) {
		s.drained = true
		s.partners.leave()
	}
	if aborted {
		l.reach(loopio.StageAbort)
	} else if s.partners.draining.Load() == 0 && s.holds.Load() == 0 {
		l.reach(loopio.StageFinish)
	}
	if s.stage == loopio.StageDrain || l.io.sockets.Load() > 0 || !aborted && !l.isQuiet() {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !aborted && s.holds.Load() > 0 {
		return true
	}
	l.state.Store(uint32(Stopping))
	return false
}

// reach moves on to a stage, and tells each owner that has not heard of it.
func (l *Loop) reach(stage loopio.Stage) {
	s := &l.shutdown
	if stage > s.stage {
		s.stage, s.untold = stage, s.untold[:0]
		for slot := range l.io.owners.Len() {
			s.untold = append(s.untold, slot)
		}
	}
	untold := s.untold
	s.untold = nil
	for _, slot := range untold {
		if owner := *l.io.owners.At(slot); owner != nil {
			owner.Stop(s.stage)
		}
	}
}

// isQuiet reports whether the quiet period is over, and otherwise sees to it that
// the loop wakes when it is.
func (l *Loop) isQuiet() bool {
	s := &l.shutdown
	if l.config.QuietPeriod == 0 {
		return true
	}
	if l.tick(); s.quietTimer == nil {
		s.quietSince = l.now
	} else {
		s.quietTimer.Cancel()
	}
	end := after(max(s.quietSince, time.Duration(s.lastSubmit.Load())), l.config.QuietPeriod)
	if end <= l.now {
		return true
	}
	s.quietTimer, _ = l.Schedule(end-l.now, func() {}) // timers are open until terminate
	return false
}

// terminate stops intake, runs what was accepted, and frees the loop.
func (l *Loop) terminate() {
	l.tasks.Close()
	l.tails.Close()
	l.posts.close()
	l.io.stepInbox.close()
	l.timers.close()
	l.full.announceRoom()
	for l.io.stepsDue() {
		l.runSteps()
	}
	l.enter(PhaseTasks)
	l.gather()
	l.publish(l.runQueued(never) + l.runTails())
	l.timers.close() // again, for periodic timers that have just run
	for s := &l.shutdown; len(s.hooks) > 0; {
		hook := s.hooks[0]
		s.hooks = s.hooks[1:]
		l.guard(hook)
	}
	l.tasks.Forget()
	l.tails.Forget()
	l.gate.Settle()
	l.shutdown.err = errors.Join(l.io.backend.Close(l.io.onEvent), l.waiter.yielder.Close())
	l.enter(PhaseSelect)
	l.watchdog.stop()
	l.state.Store(uint32(Terminated))
}
