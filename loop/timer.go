package loop

import (
	"fmt"
	"sync"
	"sync/atomic"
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
	index     int32 // in the heap, or notInHeap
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
	deadline := after(l.Now(), delay)
	q := &l.timers
	q.mu.Lock()
	if q.closed {
		q.mu.Unlock()
		return nil, ErrClosed
	}
	t := q.newTimer()
	t.loop, t.task, t.deadline, t.period, t.fixedRate = l, task, deadline, period, fixedRate
	earliest := q.add(t)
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
	if t.index != notInHeap {
		q.remove(int(t.index))
	}
	return true
}

func (t *Timer) run(l *Loop) (again bool) {
	q := &l.timers
	q.mu.Lock()
	task := t.task
	if t.period == 0 {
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
	if t.task == nil {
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
	q.add(t)
	return false
}

// A timerQueue is shared under a lock, so that any goroutine can schedule and
// cancel in one step, and wakes the loop only for a new earliest deadline.
type timerQueue struct {
	mu       sync.Mutex
	heap     timerHeap
	unused   []Timer
	sequence uint64
	closed   bool
	next     atomic.Int64 // the earliest deadline, which the loop reads without the lock
}

// timerBatch timers share an allocation, which spares the collector. The price is
// that one live timer can hold all 384 bytes, though never another's finished task.
const timerBatch = 8

func (q *timerQueue) newTimer() *Timer {
	if len(q.unused) == 0 {
		q.unused = make([]Timer, timerBatch)
	}
	t := &q.unused[0]
	q.unused = q.unused[1:]
	return t
}

// add reports whether t became the earliest timer.
func (q *timerQueue) add(t *Timer) bool {
	q.sequence++
	t.sequence = q.sequence
	q.heap.push(t)
	if t.index == 0 {
		q.next.Store(int64(t.deadline))
	}
	return t.index == 0
}

func (q *timerQueue) remove(index int) *Timer {
	t := q.heap.remove(index)
	if index == 0 {
		q.next.Store(int64(q.heap.earliest()))
	}
	return t
}

// expire moves up to limit due timers to the task queue.
func (q *timerQueue) expire(r *runner, now time.Duration, limit int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ; limit > 0 && q.heap.earliest() <= now; limit-- {
		r.enqueue(q.remove(0))
	}
}

func (q *timerQueue) len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.heap)
}

// close refuses new timers and cancels those that are waiting.
func (q *timerQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	for len(q.heap) > 0 {
		q.remove(len(q.heap) - 1).task = nil
	}
}
