package loop

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A timer that is at least this far away waits unsorted. Most such timers are
	// cancelled or reset, and so never pay for a place in the heap.
	distantDelay = time.Second
	// scansPerMove is how many distant timers can be passed over for the cost of
	// moving one.
	scansPerMove = 32
	// timerBatch timers share an allocation, which spares the collector. The price is
	// that one live timer can hold all 384 bytes, though never another's finished task.
	timerBatch = 8
)

// A timerQueue is shared under a lock, so that any goroutine can schedule and
// cancel in one step, and wakes the loop only for a new earliest deadline.
type timerQueue struct {
	mu       sync.Mutex
	heap     timerHeap
	distant  distantTimers
	unused   []Timer
	sequence uint64
	closed   bool
	next     atomic.Int64 // no timer is due before this; the loop reads it without the lock
}

func (q *timerQueue) newTimer() *Timer {
	if len(q.unused) == 0 {
		q.unused = make([]Timer, timerBatch)
	}
	t := &q.unused[0]
	q.unused = q.unused[1:]
	return t
}

// add reports whether t became the earliest timer.
func (q *timerQueue) add(t *Timer, now time.Duration) bool {
	q.sequence++
	t.sequence = q.sequence
	if t.distant = t.deadline-now >= distantDelay; t.distant {
		q.distant.add(t)
	} else {
		q.heap.push(t)
	}
	earliest := int64(t.deadline) < q.next.Load()
	if earliest {
		q.next.Store(int64(t.deadline))
	}
	return earliest
}

// remove does nothing if t is not waiting.
func (q *timerQueue) remove(t *Timer) {
	switch {
	case t.index == notWaiting:
		return
	case t.distant:
		q.distant.remove(int(t.index))
	default:
		q.heap.remove(int(t.index))
	}
	q.publishNext()
}

func (q *timerQueue) publishNext() {
	if next := int64(min(q.heap.earliest(), q.distant.earliest())); next != q.next.Load() {
		q.next.Store(next)
	}
}

// expire moves up to limit due timers to the task queue.
func (q *timerQueue) expire(r *runner, now time.Duration, limit int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	// Sweeping ahead of time keeps a frequent timer from waiting for a whole sweep.
	if q.distant.earliest()-now < distantDelay/2 {
		q.distant.sweep(&q.heap, after(now, distantDelay), limit*scansPerMove)
	}
	for last := min(now, q.distant.earliest()-1); limit > 0 && q.heap.earliest() <= last; limit-- {
		r.enqueue(q.heap.remove(0))
	}
	q.publishNext()
}

func (q *timerQueue) len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.heap) + len(q.distant.entries)
}

// close refuses new timers and cancels those that are waiting.
func (q *timerQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, entries := range [][]heapEntry{q.heap, q.distant.entries} {
		for _, e := range entries {
			e.timer.task, e.timer.index = nil, notWaiting
		}
	}
	q.closed, q.heap, q.distant = true, nil, distantTimers{}
	q.publishNext()
}

// distantTimers are in no order. When the earliest may be near, a sweep from the
// back moves those that are to the heap.
type distantTimers struct {
	entries []heapEntry
	bound   time.Duration // no deadline is earlier

	unswept    int           // entries that the sweep under way has yet to pass
	sweptBound time.Duration // like bound, for the others
}

func (d *distantTimers) earliest() time.Duration {
	if len(d.entries) == 0 {
		return never
	}
	return d.bound
}

func (d *distantTimers) add(t *Timer) {
	d.bound, d.sweptBound = min(d.earliest(), t.deadline), min(d.sweptBound, t.deadline)
	t.index = int32(len(d.entries))
	d.entries = append(d.entries, heapEntry{t.deadline, t})
}

func (d *distantTimers) remove(index int) {
	end := len(d.entries) - 1
	t, last := d.entries[index].timer, d.entries[end]
	d.entries[index], last.timer.index = last, int32(index)
	d.entries[end], t.index = heapEntry{}, notWaiting
	d.entries, d.unswept = d.entries[:end], min(d.unswept, end)
	if cap(d.entries) > max(minHeapShrink, 4*end) {
		d.entries = slices.Clone(d.entries)
	}
}

// sweep begins or continues moving the timers before horizon, for some scans' worth.
func (d *distantTimers) sweep(heap *timerHeap, horizon time.Duration, scans int) {
	if d.unswept == 0 {
		d.unswept, d.sweptBound = len(d.entries), never
	}
	for ; d.unswept > 0 && scans > 0; scans-- {
		d.unswept--
		e := d.entries[d.unswept]
		if e.deadline >= horizon {
			d.sweptBound = min(d.sweptBound, e.deadline)
			continue
		}
		d.remove(d.unswept)
		e.timer.distant = false
		heap.push(e.timer)
		scans -= scansPerMove
	}
	if d.unswept == 0 {
		d.bound = d.sweptBound
	}
}
