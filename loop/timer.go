package loop

import (
	"fmt"
	"time"
)

// A Timer is a task scheduled for later. Timers fire in order of deadline, then of
// scheduling, and never early. A due timer joins the back of the task queue.
type Timer struct {
	loop      *Loop
	task      func() // nil once it will not start again
	deadline  time.Duration
	period    time.Duration // zero for one run
	sequence  uint64
	index     int32 // in the heap or among the distant timers, or notWaiting
	distant   bool
	fixedRate bool
}

// Schedule runs task once, after delay. A negative delay is zero. It is
// goroutine-safe.
func (l *Loop) Schedule(delay time.Duration, task func()) (*Timer, error) {
	return l.schedule(delay, 0, false, task)
}

// ScheduleAtFixedRate runs task after delay and then once every period. Runs that
// were missed in a stall are made up back to back. It is goroutine-safe.
func (l *Loop) ScheduleAtFixedRate(delay, period time.Duration, task func()) (*Timer, error) {
	return l.schedulePeriodic(delay, period, true, task)
}

// ScheduleWithFixedDelay runs task after delay, and again one period after the end
// of each run. It is goroutine-safe.
func (l *Loop) ScheduleWithFixedDelay(delay, period time.Duration, task func()) (*Timer, error) {
	return l.schedulePeriodic(delay, period, false, task)
}

func (l *Loop) schedulePeriodic(delay, period time.Duration, fixedRate bool, task func()) (*Timer, error) {
	if period <= 0 {
		return nil, fmt.Errorf("loop: period %v is not positive", period)
	}
	return l.schedule(delay, period, fixedRate, task)
}

func (l *Loop) schedule(delay, period time.Duration, fixedRate bool, task func()) (*Timer, error) {
	if task == nil {
		return nil, ErrNilTask
	}
	now := l.Now()
	q := &l.timers
	q.mu.Lock()
	if q.closed {
		q.mu.Unlock()
		return nil, ErrClosed
	}
	t := q.newTimer()
	t.loop, t.task, t.deadline, t.period, t.fixedRate = l, task, after(now, delay), period, fixedRate
	earliest := q.add(t, now)
	q.mu.Unlock()
	if earliest {
		l.wake()
	}
	return t, nil
}

// Cancel stops the timer, and reports whether that prevented a run. If it did, the
// timer never starts again, though a periodic run that the loop has already begun
// finishes. It is goroutine-safe.
func (t *Timer) Cancel() bool {
	q := &t.loop.timers
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.task == nil {
		return false
	}
	t.task = nil
	q.remove(t)
	return true
}

// Reset moves the timer's next run to delay from now, and reports whether it could:
// not once the timer is cancelled, or has begun its only run. It is cheaper than
// Cancel and Schedule, and goroutine-safe.
func (t *Timer) Reset(delay time.Duration) bool {
	l, now := t.loop, t.loop.Now()
	q := &l.timers
	q.mu.Lock()
	if t.task == nil || q.closed {
		q.mu.Unlock()
		return false
	}
	q.remove(t)
	t.deadline = after(now, delay)
	earliest := q.add(t, now)
	q.mu.Unlock()
	if earliest {
		l.wake()
	}
	return true
}

func (t *Timer) run(l *Loop) (again bool) {
	q := &l.timers
	q.mu.Lock()
	task := t.task
	if t.index != notWaiting {
		task = nil // it was reset while in the task queue
	} else if t.period == 0 {
		t.task = nil
	}
	q.mu.Unlock()
	spent := l.runner.catchingUp
	if l.runner.catchingUp = 0; task == nil {
		return false
	}
	if t.period == 0 {
		l.runTimerTask(oneShotTimer, task)
		return false
	}
	l.runTimerTask(periodicTimer, task)
	now := l.Now()
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.task == nil || t.index != notWaiting {
		return false
	}
	if !t.fixedRate {
		t.deadline = now
	}
	t.deadline = after(t.deadline, t.period)
	// Were each missed run to queue anew, a backlog of tasks would keep the timer
	// behind for good. It gets one turn, in case it can never catch up.
	if spent += now - l.now; t.deadline <= now && spent < turnLength && !q.closed {
		l.runner.catchingUp = spent
		return true
	}
	q.add(t, now)
	return false
}
