package netconn

import (
	"errors"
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
	sleeper  func() // waits in place of a goroutine, and is called once
	ended    error  // why no more bytes will pass
	deadline instant
	waitsEnd instant // a deadline for waiting only

	// The timer is set only by a caller that has to wait, and is left alone if it is
	// early. So pushing the deadline back, as servers do for each request, is free.
	timer   *time.Timer
	timerAt instant // zero unless it is running

	closed bool // by Close, which overrides everything else
}

// interrupted returns what stops a call even if it could make progress. The caller
// holds the lock.
func (d *direction) interrupted() error {
	switch {
	case d.closed:
		return net.ErrClosed
	case d.deadline.passed():
		return os.ErrDeadlineExceeded
	default:
		return nil
	}
}

// wait returns once something may have changed. The caller holds the lock.
func (d *direction) wait() error {
	switch {
	case loop.OnAnyLoop():
		return loop.ErrWouldBlock
	case !d.timerAt.before(d.waitsEnd) && d.waitsEnd.passed(): // an earlier timer will have this look again
		return os.ErrDeadlineExceeded
	}
	d.wakeBy(d.waitsEnd)
	d.wakeBy(d.deadline)
	d.changed.Wait()
	return nil
}

func (d *direction) wakeBy(end instant) {
	if !end.before(d.timerAt) {
		return
	}
	if d.timerAt = end; d.timer == nil {
		d.timer = time.AfterFunc(time.Duration(end-now()), d.timerFired)
	} else {
		d.timer.Reset(time.Duration(end - now()))
	}
}

func (d *direction) timerFired() { d.change(func() { d.timerAt = 0 }) }

func (d *direction) stopTimer() {
	if d.timer != nil {
		d.timer.Stop()
		d.timer, d.timerAt = nil, 0
	}
}

// change runs fn under the lock, and has the waiting callers look again.
func (d *direction) change(fn func()) {
	d.Lock()
	fn()
	d.unlockAndTell()
}

func (d *direction) unlockAndTell() {
	sleeper := d.sleeper
	d.sleeper = nil
	d.Unlock()
	if d.changed.Broadcast(); sleeper != nil {
		sleeper()
	}
}

// setDeadline reports whether the connection is still open.
func (d *direction) setDeadline(t time.Time) (open bool) {
	deadline := instantOf(t)
	d.Lock()
	if d.deadline, open = deadline, !d.closed; deadline.before(d.timerAt) {
		d.unlockAndTell()
	} else {
		d.Unlock()
	}
	return open
}

// limitWaits makes later calls time out at end, but only if they have to wait.
func (d *direction) limitWaits(end instant) {
	d.Lock()
	d.waitsEnd = end
	d.Unlock()
}

// hasTimedOut tells the deadline, or a timeout of the transport's, from the end of the waits.
func (d *direction) hasTimedOut() bool {
	d.Lock()
	defer d.Unlock()
	return d.deadline.passed() || errors.Is(d.ended, os.ErrDeadlineExceeded)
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
		first, d.closed = !d.closed, true
		d.stopTimer()
	})
	return first
}

func (d *direction) isClosed() bool {
	d.Lock()
	defer d.Unlock()
	return d.closed
}
