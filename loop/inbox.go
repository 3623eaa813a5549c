package loop

import (
	"sync"
	"sync/atomic"

	"github.com/fairloop/fairloop/internal/fifo"
)

// An inbox holds what other goroutines hand to the loop, until the loop gathers it.
type inbox[T any] struct {
	mu      sync.Mutex
	items   fifo.Queue[T]
	closed  bool
	pending atomic.Bool
}

// put reports whether the inbox was still open.
func (in *inbox[T]) put(item T) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		return false
	}
	if in.items.Push(item); in.items.Len() == 1 {
		in.pending.Store(true)
	}
	return true
}

func (in *inbox[T]) moveTo(queue *fifo.Queue[T]) {
	if !in.pending.Load() {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if queue.Len() == 0 {
		*queue, in.items = in.items, *queue
	}
	for in.items.Len() > 0 {
		queue.Push(in.items.Pop())
	}
	in.pending.Store(false)
}

func (in *inbox[T]) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
}
