// Package mpsc is a bounded, lock-free queue of tasks for many producers and one
// consumer.
//
// A producer claims a ticket from one counter, which fixes its task's place in
// the order, and then stores the task in that ticket's slot. Slots come in
// recycled segments, so memory follows use and a task costs no allocation.
package mpsc

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/cpu"
)

const (
	segmentSize = 1024
	closedBit   = 1 << 63
	// Producers that take turns at the counter pass its cache line to and fro. So the
	// loser of a race idles for this many cycles, while the winner goes on at full speed.
	minPause, maxPause = 512, 8192
)

// A Status is the result of a push.
type Status uint8

// The results of a push.
const (
	Pushed Status = iota
	Full
	Closed
)

// A segment holds tasks as unsafe.Pointers, since there is no atomic func. That is sound:
// a func value is one pointer, to its closure, and the collector follows either type.
type segment struct {
	tasks [segmentSize]unsafe.Pointer // nil until stored
	lazy  [segmentSize]bool           // published by the store of the task
}

var segments = sync.Pool{New: func() any { return new(segment) }}

// A Queue holds tasks in ticket order. Methods that do not say they are
// goroutine-safe are the consumer's.
type Queue struct {
	// The directory is a ring of segments, with room for more tickets than the
	// capacity, so an entry is empty again before the next lap needs it.
	directory []atomic.Pointer[segment]
	capacity  uint64

	_     cpu.CacheLinePad
	tail  atomic.Uint64 // the next ticket, and closedBit
	limit atomic.Uint64 // a past value of head + capacity, which spares producers head's cache line

	_       cpu.CacheLinePad
	head    atomic.Uint64 // the next ticket to take
	cleared uint64        // slots below this no longer hold their tasks
	lazyEnd uint64        // tickets from head up to here are known to be lazy
	_       cpu.CacheLinePad
}

// Init prepares a zero Queue.
func (q *Queue) Init(capacity int) {
	q.capacity = uint64(capacity)
	q.directory = make([]atomic.Pointer[segment], 1<<bits.Len(uint(capacity/segmentSize+1)))
}

func (q *Queue) entry(ticket uint64) *atomic.Pointer[segment] {
	return &q.directory[ticket/segmentSize&uint64(len(q.directory)-1)]
}

// Push adds a task, which is not nil. A lazy one does not by itself make the queue Due.
// It is goroutine-safe.
func (q *Queue) Push(task func(), lazy bool) Status {
	var ticket uint64
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		ticket = q.tail.Load()
		if ticket >= q.limit.Load() {
			if status := q.checkRoom(ticket); status != Pushed {
				return status
			}
		}
		if q.tail.CompareAndSwap(ticket, ticket+1) {
			break
		}
		for range pause { // the compiler keeps an empty loop
		}
	}
	// The consumer cannot pass this ticket, so its segment stays in place.
	s := q.entry(ticket).Load()
	if s == nil {
		s = q.install(ticket)
	}
	if lazy {
		s.lazy[ticket%segmentSize] = true
	}
	atomic.StorePointer(&s.tasks[ticket%segmentSize], *(*unsafe.Pointer)(unsafe.Pointer(&task)))
	return Pushed
}

// checkRoom returns Pushed if a push with this ticket may go ahead.
func (q *Queue) checkRoom(ticket uint64) Status {
	if ticket&closedBit != 0 {
		return Closed
	}
	limit := q.head.Load() + q.capacity
	if ticket >= limit {
		return Full
	}
	q.limit.Store(limit)
	return Pushed
}

// install gives a ticket its segment, unless another producer has just done so.
func (q *Queue) install(ticket uint64) *segment {
	s := segments.Get().(*segment)
	if q.entry(ticket).CompareAndSwap(nil, s) {
		return s
	}
	segments.Put(s)
	return q.entry(ticket).Load()
}

// Close makes every later push fail. It is goroutine-safe.
func (q *Queue) Close() { q.tail.Or(closedBit) }

// Tail returns the number of tasks ever accepted. It is goroutine-safe.
func (q *Queue) Tail() uint64 { return q.tail.Load() &^ closedBit }

// Head returns the number of tasks ever taken. It is goroutine-safe.
func (q *Queue) Head() uint64 { return q.head.Load() }

// Len returns the number of waiting tasks. It is goroutine-safe.
func (q *Queue) Len() int {
	head := q.Head()
	return int(min(q.Tail()-head, q.capacity))
}

// HalfFull reports whether half of the capacity is in use. It is goroutine-safe.
func (q *Queue) HalfFull() bool { return 2*uint64(q.Len()) >= q.capacity }

// Due reports whether the queue holds a task that is not lazy, or is half full.
// A task that has a ticket but is not stored yet counts as not lazy.
func (q *Queue) Due() bool {
	head, tail := q.Head(), q.Tail()
	for q.lazyEnd = max(q.lazyEnd, head); q.lazyEnd < tail; q.lazyEnd++ {
		s, i := q.entry(q.lazyEnd).Load(), q.lazyEnd%segmentSize
		if s == nil || atomic.LoadPointer(&s.tasks[i]) == nil || !s.lazy[i] {
			return true
		}
	}
	return 2*(tail-head) >= q.capacity
}

// Take moves tasks from the front into batch, which is no longer than the queue,
// and returns how many. That is zero only while the producer at the front is
// between claiming its ticket and storing its task.
func (q *Queue) Take(batch []func()) int {
	head := q.Head()
	s := q.entry(head).Load()
	if s == nil {
		return 0
	}
	slots := s.tasks[head%segmentSize:]
	n := 0
	for ; n < len(batch) && n < len(slots); n++ {
		task := atomic.LoadPointer(&slots[n])
		if task == nil {
			break
		}
		batch[n] = *(*func())(unsafe.Pointer(&task))
	}
	if n == len(slots) {
		q.entry(head).Store(nil)
		*s = segment{}
		segments.Put(s)
	}
	q.head.Store(head + uint64(n))
	return n
}

// Forget lets go of the tasks already taken. Take leaves that for later, since it
// would write to the cache line that producers are filling.
func (q *Queue) Forget() {
	head := q.Head()
	if from := max(q.cleared, head-head%segmentSize); from < head {
		clear(q.entry(head).Load().tasks[from%segmentSize : head%segmentSize])
		q.cleared = head
	}
}
