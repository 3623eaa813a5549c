package loop

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"
)

// callSpin is how long Call polls for the answer of a loop that is awake, since
// being parked and readied costs more than a short task does.
const callSpin = 5 * time.Microsecond

type call[T any] struct {
	value    T
	err      error
	answered atomic.Bool
	done     chan struct{}
}

// Call runs fn as a task on l and waits for its result. A panic comes back as a
// [*PanicError]. If ctx ends first Call returns its error, and a task that was
// queued still runs. On any loop's goroutine it returns [ErrWouldBlock].
func Call[T any](ctx context.Context, l *Loop, fn func() (T, error)) (T, error) {
	var zero T
	switch {
	case fn == nil:
		return zero, ErrNilTask
	case OnAnyLoop():
		return zero, ErrWouldBlock
	case ctx.Err() != nil:
		return zero, ctx.Err()
	}
	c := &call[T]{done: make(chan struct{})}
	awake := !l.gate.Asleep()
	err := l.submit(&l.tasks, func() {
		if err := l.io.Guard(fn, func() { c.value, c.err = fn() }); err != nil {
			c.err = err
		}
		c.answered.Store(true)
		close(c.done)
	}, submitAwaited)
	if err != nil {
		return zero, err
	}
	if awake && l.config.Spin > 0 && runtime.GOMAXPROCS(0) > 1 {
		for end := monotonic() + callSpin; monotonic() < end; {
			if c.answered.Load() {
				return c.value, c.err
			}
		}
	}
	select {
	case <-c.done:
		return c.value, c.err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}
