package loop

import (
	"runtime"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/pace"
)

// This file is the whole waiting policy.
//
// A loop with work yields whenever its slice is used up. The slice is half a
// millisecond, less while goroutines keep waiting, and more if they take more.
//
// A loop without work sleeps, and holds no processor while it does. A sleep is taken
// to cost a fifth of Config.Spin, and three things can save one. Each is a [pace.Bet],
// made only while it has lately cost less than it saved:
//
//  1. poll for the next task of a submitter that waits for each answer;
//  2. offer the processor to the goroutines that callbacks have readied;
//  3. spin.
//
// The bets are the loop's own, so none of this takes a lock that loops share.
//
// One pause is not for lack of work: a loop on the heels of a very fast submitter
// stands back for some microseconds, to let tasks gather (stream.go).

// Giving the processor to a submitter and getting it back takes about this long if
// that switches threads, as it does for a loop that is locked to one.
const minSlowHandOver, maxSlowHandOver = 5 * time.Microsecond, 200 * time.Microsecond

type waiter struct {
	offering, spinning pace.Bet
	yielder            pace.Yielder
	ranCode            bool // since the loop last ran out of work
	slowHandOver       bool // is how the last work came
}

func (l *Loop) initWaiting() error {
	if sleepCost := l.config.Spin / 5; sleepCost > 0 {
		l.waiter.offering.Prize, l.waiter.spinning.Prize = sleepCost, sleepCost
		l.lingerer.Allow(sleepCost)
	}
	if l.config.Clock != nil {
		return nil // such a clock says nothing about when the network was polled
	}
	return l.waiter.yielder.Open()
}

// selectEvents returns once there is something to do, and reports whether that
// includes I/O.
func (l *Loop) selectEvents() bool {
	l.enter(PhaseSelect)
	if l.repair.failure != nil {
		l.rebuild() // here too, since a loop that has tasks never gets to sleep
	}
	if l.runner.stream.flowing && l.standBack() {
		return true
	}
	for !l.poll() {
		if l.awaitSubmitter() || l.offer() || l.spin() || l.sleep() {
			break
		}
	}
	return l.io.ready
}

// awaitSubmitter polls for the next task of a submitter that lingers.
func (l *Loop) awaitSubmitter() bool {
	limit := l.lingerer.Idle(l.waiter.slowHandOver)
	if l.waiter.slowHandOver = false; limit <= 0 {
		return false
	}
	found, spent := l.pollFor(limit)
	l.lingerer.Polled(spent)
	return found
}

// offer lets the goroutines run that callbacks may have readied. They wait on the
// loop's own processor, and often answer at once.
func (l *Loop) offer() bool {
	w := &l.waiter
	ranCode := w.ranCode
	if w.ranCode = false; !ranCode || !w.offering.Take() {
		return false
	}
	runtime.Gosched()
	away := l.tick()
	if !l.hasWork() {
		w.offering.Settle(false, away)
		return false
	}
	w.offering.Settle(true, 0) // the time was theirs
	w.noteHandOver(away)
	return l.poll()
}

// noteHandOver takes how long the loop was without its processor until work came.
func (w *waiter) noteHandOver(away time.Duration) {
	w.slowHandOver = away >= minSlowHandOver && away < maxSlowHandOver
}

// poll looks for work without blocking.
func (l *Loop) poll() bool { return l.pollIO() || l.hasWork() }

// pollIO looks for events. io_uring receives inside that call, so a poll that finds
// some is I/O time.
func (l *Loop) pollIO() bool {
	l.wait(0)
	if elapsed := l.tick(); l.io.ready {
		l.countIO(elapsed)
	}
	return l.io.ready
}

func (l *Loop) wait(timeout time.Duration) backend.Outcome {
	outcome, err := l.io.backend.Wait(timeout)
	l.io.ready = outcome == backend.Ready
	if err != nil {
		l.repair.failure = err
	}
	return outcome
}

// hasWork reports whether anything but events is due.
func (l *Loop) hasWork() bool {
	return l.tasksDue() || l.tails.Due() || l.io.due() || l.deadline() <= l.now || l.shutdown.changed.Load()
}

func (l *Loop) deadline() time.Duration {
	return min(time.Duration(l.timers.next.Load()), l.wheel.next)
}

// spin polls for a short while, if that has been paying, and reports whether it
// found work.
func (l *Loop) spin() bool {
	io := loopio.Of(l)
	streaming := io.Streaming
	if io.Streaming = false; streaming || !l.waiter.spinning.Take() {
		return false
	}
	found, spent := l.pollFor(l.config.Spin)
	l.waiter.spinning.Settle(found, spent)
	return found
}

// pollFor leaves the last poll out of the time spent, since the loop needs one anyway.
func (l *Loop) pollFor(limit time.Duration) (found bool, spent time.Duration) {
	for start := l.realNow(); !found && spent < limit; found = l.poll() {
		l.yield()
		spent = l.realNow() - start
	}
	return found, min(spent, limit)
}

// realNow is l.now, unless the clock is an injected one, which may stand still.
func (l *Loop) realNow() time.Duration {
	if l.config.Clock != nil {
		return monotonic()
	}
	return l.now
}

// sleep blocks until I/O, a wakeup or the nearest deadline, and reports whether
// there is work.
func (l *Loop) sleep() bool {
	l.wheel.lookAhead(l.config.WheelTick)
	outcome := backend.Woken
	l.gate.Sleep(l.hasWork, func() {
		timeout := backend.Forever
		if deadline := l.deadline(); deadline != never {
			timeout = max(deadline-l.now, 0)
		}
		outcome = l.wait(timeout)
	})
	slept := l.tick()
	l.waiter.yielder.Slept(slept)
	l.waiter.noteHandOver(slept)
	l.noteWait(outcome)
	return l.io.ready || l.hasWork()
}

func (io *ioState) Asleep() bool { return io.loop.gate.Asleep() }

// wake ends the loop's sleep. Call it after publishing the work.
func (l *Loop) wake() {
	l.gate.Wake(func() { l.io.backend.Wake() })
}

// yield lets other goroutines run if the loop has used up its slice. Their time is
// neither I/O time nor task time, and does not count as holding the loop.
func (l *Loop) yield() {
	if !l.waiter.yielder.Due(l.now) {
		return
	}
	phase := l.stats.phase.Load()
	l.enter(PhaseSelect)
	l.waiter.yielder.Yield(func() time.Duration {
		l.tick()
		return l.now
	})
	if l.stats.phase.Store(phase); phaseOf(phase) != PhaseSelect {
		l.watch() // which may have lapsed meanwhile
	}
}

// linger keeps a submitter until the tasks queued so far have run.
func (l *Loop) linger() {
	task := l.tasks.Tail()
	if OnAnyLoop() {
		return
	}
	for start := monotonic(); !l.lingerer.Over(task); {
		if monotonic()-start >= l.config.Spin {
			l.lingerer.Missed()
			return
		}
	}
}
