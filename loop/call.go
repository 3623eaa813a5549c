package loop

import (
	"context"

	"github.com/fairloop/fairloop/internal/loopio"
)

type call[T any] struct {
	value T
	err   error
	done  chan struct{}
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
	err := l.submit(&l.tasks, func() {
		if err := loopio.Of(l).Guard(fn, func() { c.value, c.err = fn() }); err != nil {
			c.err = err
		}
		close(c.done)
	}, submitAwaited)
	if err != nil {
		return zero, err
	}
	select {
	case <-c.done:
		return c.value, c.err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}
