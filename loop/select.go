package loop

import (
	"runtime"
	"time"

	"github.com/fairloop/fairloop/backend"
)

// maxOffers bounds the yields before a sleep, since two idle loops on one
// processor would each see the other waiting to run.
const maxOffers = 4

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
		if l.yielder.InCompany() && l.offer() || l.spin() || l.offer() || l.sleep() {
			break
		}
	}
	return l.io.ready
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

// hasWork reports whether anything but I/O is due.
func (l *Loop) hasWork() bool {
	return l.tasksDue() || l.tails.Due() || l.io.flushDue() || l.io.stepsDue() || l.io.senders.Len() > 0 ||
		l.deadline() <= l.now || l.shutdown.changed.Load()
}

func (l *Loop) deadline() time.Duration {
	return min(time.Duration(l.timers.next.Load()), l.wheel.next)
}

// offer lets waiting goroutines run, and reports whether work came meanwhile.
func (l *Loop) offer() bool {
	for n := 0; n < maxOffers && l.yielder.Wanted(); n++ {
		l.lingerer.HandOff(func() time.Duration {
			runtime.Gosched()
			return l.tick()
		})
		if l.poll() {
			return true
		}
	}
	return false
}

// spin polls for a short while, and reports whether it found work.
func (l *Loop) spin() bool {
	if !l.spinner.Try() {
		return false
	}
	for end := after(l.realNow(), l.spinner.Limit); l.realNow() < end; l.breathe() {
		if l.poll() {
			l.spinner.Paid()
			return true
		}
	}
	l.spinner.Wasted()
	return false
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
	l.lingerer.End()
	l.tasks.Forget()
	l.tails.Forget()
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
	l.spinner.Slept(slept)
	l.yielder.Slept(slept)
	l.noteWait(outcome)
	return l.io.ready || l.hasWork()
}

// wake ends the loop's sleep. Call it after publishing the work.
func (l *Loop) wake() {
	l.gate.Wake(func() { l.io.backend.Wake() })
}

// breathe lets other goroutines run if the loop has been busy for a while.
func (l *Loop) breathe() {
	if l.yielder.Due(l.now) {
		l.yielder.Breathe(l.now)
		l.tick() // that was neither I/O time nor task time
	}
}
