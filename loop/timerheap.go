package loop

import (
	"slices"
	"time"
)

const (
	notWaiting = -1
	// Most entries of a wide heap are leaves, which a cancel removes without moving
	// others.
	heapArity = 16
	// minHeapShrink is the capacity below which a heap keeps its memory.
	minHeapShrink = 1024
)

// A heapEntry repeats the deadline, so that comparing seldom touches the timer.
type heapEntry struct {
	deadline time.Duration
	timer    *Timer
}

func (e heapEntry) before(other heapEntry) bool {
	return e.deadline < other.deadline || e.deadline == other.deadline && e.timer.sequence < other.timer.sequence
}

// A timerHeap is a min-heap whose timers know their index.
type timerHeap []heapEntry

func (h timerHeap) earliest() time.Duration {
	if len(h) == 0 {
		return never
	}
	return h[0].deadline
}

func (h *timerHeap) push(t *Timer) {
	*h = append(*h, heapEntry{})
	h.siftUp(len(*h)-1, heapEntry{t.deadline, t})
}

func (h *timerHeap) remove(index int) *Timer {
	end := len(*h) - 1
	t, last := (*h)[index].timer, (*h)[end]
	(*h)[end] = heapEntry{}
	if *h = (*h)[:end]; index < end {
		h.siftUp(h.sinkHole(index, last), last)
	}
	if cap(*h) > max(minHeapShrink, 4*end) {
		*h = slices.Clone(*h)
	}
	t.index = notWaiting
	return t
}

func (h timerHeap) place(index int, e heapEntry) {
	h[index] = e
	e.timer.index = int32(index)
}

// siftUp puts e in the hole, or above it.
func (h timerHeap) siftUp(hole int, e heapEntry) {
	for hole > 0 {
		parent := (hole - 1) / heapArity
		if !e.before(h[parent]) {
			break
		}
		h.place(hole, h[parent])
		hole = parent
	}
	h.place(hole, e)
}

// sinkHole moves the hole down until no child of it comes before e.
func (h timerHeap) sinkHole(hole int, e heapEntry) int {
	for first := hole*heapArity + 1; first < len(h); first = hole*heapArity + 1 {
		least := first
		for child := first + 1; child < min(first+heapArity, len(h)); child++ {
			if h[child].before(h[least]) {
				least = child
			}
		}
		if !h[least].before(e) {
			break
		}
		h.place(hole, h[least])
		hole = least
	}
	return hole
}
