package netconn

import (
	"net"
	"os"
	"sync"
	"time"

	"github.com/fairloop/fairloop/loop"
)

// A direction is the reading or the writing half of a connection: what its callers
// wait on, and until when. Its lock guards it and the rest of that half.
type direction struct {
	sync.Mutex
	changed  sync.Cond
	closed   bool  // by Close, which overrides everything else
	ended    error // why no more bytes will pass
	deadline time.Time

	// The timer is set only by a caller that has to wait, and is left alone if it is
	// early. So pushing the deadline back, as servers do for each request, is free.
	timer   *time.Timer
	timerAt time.Time // zero unless it is running
}

// interrupted returns what stops a call even if it could make progress. The caller
// holds the lock.
func (d *direction) interrupted() error {
	switch {
	case d.closed:
		return net.ErrClosed
	case !d.deadline.IsZero() && time.Until(d.deadline) <= 0:
		return os.ErrDeadlineExceeded
	default:
		return nil
	}
}

// wait returns once something may have changed. The caller holds the lock.
func (d *direction) wait() error {
	if loop.OnAnyLoop() {
		return loop.ErrWouldBlock
	}
	if !d.deadline.IsZero() && (d.timerAt.IsZero() || d.deadline.Before(d.timerAt)) {
		if d.timerAt = d.deadline; d.timer == nil {
			d.timer = time.AfterFunc(time.Until(d.deadline), d.timerFired)
		} else {
			d.timer.Reset(time.Until(d.deadline))
		}
	}
	d.changed.Wait()
	return nil
}

func (d *direction) timerFired() { d.change(func() { d.timerAt = time.Time{} }) }

// change runs fn under the lock, and has the waiting callers look again.
func (d *direction) change(fn func()) {
	d.Lock()
	fn()
	d.Unlock()
	d.changed.Broadcast()
}

// setDeadline reports whether the connection is still open.
func (d *direction) setDeadline(t time.Time) (open bool) {
	d.Lock()
	d.deadline, open = t, !d.closed
	sooner := !t.IsZero() && (d.timerAt.IsZero() || t.Before(d.timerAt))
	d.Unlock()
	if sooner {
		d.changed.Broadcast()
	}
	return open
}

// end records the first reason why no more bytes will pass.
func (d *direction) end(reason error) {
	d.change(func() {
		if d.ended == nil {
			d.ended = reason
		}
	})
}

// close reports whether this call was the first.
func (d *direction) close() (first bool) {
	d.change(func() {
		if first, d.closed = !d.closed, true; d.timer != nil {
			d.timer.Stop()
		}
	})
	return first
}

func (d *direction) isClosed() bool {
	d.Lock()
	defer d.Unlock()
	return d.closed
}
