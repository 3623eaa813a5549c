package loop

import (
	"context"
	"sync/atomic"

	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/pace"
)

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
	first := l.tasks.Len() == 0
	err := l.submit(&l.tasks, func() {
		if err := loopio.Of(l).Guard(fn, func() { c.value, c.err = fn() }); err != nil {
			c.err = err
		}
		c.answered.Store(true)
		close(c.done)
	}, submitAwaited)
	if err != nil {
		return zero, err
	}
	// Being parked and readied costs far more than a short task does.
	if first && pace.SpareProcessor() && l.spinUntil(c.answered.Load) {
		return c.value, c.err
	}
	select {
	case <-c.done:
		return c.value, c.err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

// linger keeps a submitter until the tasks queued so far have run. See [pace.Lingerer].
func (l *Loop) linger() {
	if tail := l.tasks.Tail(); !OnAnyLoop() && !l.spinUntil(func() bool { return l.lingerer.Over(tail) }) {
		l.lingerer.GiveUp()
	}
}

// spinUntil polls done for up to Config.Spin, and reports whether it came true.
func (l *Loop) spinUntil(done func() bool) bool {
	for end := after(monotonic(), l.config.Spin); monotonic() < end; {
		if done() {
			return true
		}
	}
	return false
}
