package transport

import (
	"fmt"
	"math"
	"os"
	"time"

	"github.com/fairloop/fairloop/internal/optional"
	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/loop"
)

const (
	defaultWriteTimeout = time.Minute
	// drainLinger is how long a shutdown waits for the EOF of a peer that has
	// acknowledged everything. Idle clients often never send one.
	drainLinger = time.Second
	// retryDelay is the wait after the kernel ran short of memory or descriptors.
	retryDelay = 20 * time.Millisecond
	// A slow peer's progress shows only in the kernel's queue, which is looked at
	// this many times in a timeout.
	progressChecks = 4

	never time.Duration = math.MaxInt64
)

var (
	errReadTimeout  = fmt.Errorf("transport: read timeout: %w", os.ErrDeadlineExceeded)
	errIdleTimeout  = fmt.Errorf("transport: idle timeout: %w", os.ErrDeadlineExceeded)
	errWriteTimeout = fmt.Errorf("transport: write timeout, the peer is not reading: %w", os.ErrDeadlineExceeded)
	errCloseTimeout = fmt.Errorf("transport: close timeout, the peer is not reading: %w", os.ErrDeadlineExceeded)
)

// clocks serve all of a connection's timeouts with one entry on the wheel. Traffic
// only notes the time; the entry works out what is due when it fires.
type clocks struct {
	timeout *loop.Timeout
	due     time.Duration // when it fires, or zero

	lastRead, lastActive time.Duration
	pausedAt             time.Duration
	paused               bool

	stalled      bool // the connection is waiting on its peer
	lastProgress time.Duration
	queued       int // in the kernel, at lastProgress

	retryAt time.Duration
}

func (k *clocks) stop() {
	if k.timeout != nil {
		k.timeout.Stop()
	}
}

func (o *Options) timesSilence() bool { return o.ReadTimeout > 0 || o.IdleTimeout > 0 }

func (c *Conn) startClocks() {
	if c.home.options.timesSilence() {
		c.noteRead(&c.needExtras().clocks)
	}
}

func (c *Conn) noteRead(k *clocks) {
	if c.home.options.timesSilence() {
		now := c.home.loop.Now()
		k.lastRead, k.lastActive, k.pausedAt = now, now, now
	}
}

func (c *Conn) noteWrite(k *clocks) {
	if k.stalled = false; c.home.options.IdleTimeout > 0 {
		k.lastActive = c.home.loop.Now()
	}
}

func (c *Conn) backOff() {
	c.steps |= backingOff
	c.needExtras().clocks.retryAt = c.home.loop.Now() + retryDelay
}

// waitsOnPeer reports whether output is stuck, or a close awaits the peer's EOF.
func (c *Conn) waitsOnPeer() bool {
	return c.at(awaitingRoom) && !c.at(connecting) || c.at(closing) && c.at(finSent)
}

// updateClocks notes pauses and stalls, and sets the wheel for the nearest deadline.
func (c *Conn) updateClocks() {
	waiting := c.waitsOnPeer()
	if !waiting && !c.at(backingOff) && c.at(opened) && !c.home.options.timesSilence() {
		return
	}
	k, now := &c.needExtras().clocks, c.home.loop.Now()
	if paused := c.paused(); paused && !k.paused {
		k.paused, k.pausedAt = true, now
	} else if !paused && k.paused {
		k.paused = false
		k.lastRead += now - k.pausedAt
		k.lastActive = min(k.lastActive+now-k.pausedAt, now)
	}
	if waiting && !k.stalled {
		k.lastProgress, k.queued = now, sys.Unacknowledged(c.socket.FD)
	}
	k.stalled = waiting

	next := min(c.readDeadline(k), c.idleDeadline(k), c.openingCheck(now))
	if c.at(backingOff) {
		next = min(next, k.retryAt)
	}
	if limit, _ := c.stallLimit(k); limit != never {
		next = min(next, later(k.lastProgress, limit), later(now, min(limit, c.stallCheck(limit))))
	}
	if next == never || k.due != 0 && k.due <= next {
		return
	}
	if k.timeout == nil {
		k.timeout = c.home.loop.NewTimeout(c.checkClocks)
	}
	k.due = next
	k.timeout.Reset(next - now)
}

func (c *Conn) stallCheck(limit time.Duration) time.Duration {
	if c.at(toldDrain) {
		return min(limit, drainLinger) / progressChecks
	}
	return limit / progressChecks
}

// later adds a timeout to a time. Zero is no timeout, and the sum saturates.
func later(start, timeout time.Duration) time.Duration {
	if timeout <= 0 || timeout > never-start {
		return never
	}
	return start + timeout
}

func (c *Conn) readDeadline(k *clocks) time.Duration {
	if k.paused || c.steps&(opened|closing|peerFinished) != opened {
		return never
	}
	return later(k.lastRead, c.home.options.ReadTimeout)
}

func (c *Conn) idleDeadline(k *clocks) time.Duration {
	if k.paused || c.steps&(opened|closing) != opened {
		return never
	}
	return later(k.lastActive, c.home.options.IdleTimeout)
}

// stallLimit returns how long the connection may wait on its peer without
// progress, and what it fails with then. Nil means that nothing was lost.
func (c *Conn) stallLimit(k *clocks) (time.Duration, error) {
	o := c.home.options
	limit, cause := never, errWriteTimeout
	switch {
	case !k.stalled:
		return never, nil
	case c.at(finSent) && k.queued == 0 && c.at(toldDrain):
		return min(o.CloseTimeout, drainLinger), nil
	case c.at(finSent) && k.queued == 0:
		return o.CloseTimeout, nil
	case o.WriteTimeout > 0:
		limit = o.WriteTimeout
	case o.WriteTimeout == 0 && c.keepsPaused():
		limit = defaultWriteTimeout
	}
	if c.at(closing|closeWhenDone) && o.CloseTimeout < limit {
		limit, cause = o.CloseTimeout, errCloseTimeout
	}
	return limit, cause
}

// keepsPaused reports whether the output holds up this or a linked connection.
func (c *Conn) keepsPaused() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.is(unwritable) && (c.is(pausesItself) || len(c.extras.Load().sources) > 0)
}

// checkClocks acts on whatever is due.
func (c *Conn) checkClocks() {
	k, now := &c.extras.Load().clocks, c.home.loop.Now()
	k.due = 0
	defer c.touch() // which sets the wheel again
	if c.is(failed) {
		return
	}
	if now >= k.retryAt {
		c.steps &^= backingOff
	}
	if k.stalled {
		if queued := sys.Unacknowledged(c.socket.FD); queued != k.queued {
			k.lastProgress, k.lastActive, k.queued = now, now, queued
		}
	}
	switch limit, cause := c.stallLimit(k); {
	case now >= later(k.lastProgress, limit) && cause == nil:
		c.steps |= gaveUp
	case now >= later(k.lastProgress, limit):
		c.fail(cause)
	case !c.at(opened):
		c.checkOpening(now)
	case c.paused():
	case now >= c.readDeadline(k):
		c.closeSilent(errReadTimeout)
	case now >= c.idleDeadline(k):
		if h, takesOver := optional.Find[IdleHandler](c.home.handler); takesOver {
			k.lastActive = now
			c.call(func() { h.OnIdle(c) })
		} else {
			c.closeSilent(errIdleTimeout)
		}
	}
}

// closeSilent closes on a peer that may be gone, and so does not await its EOF.
func (c *Conn) closeSilent(cause error) {
	if c.at(awaitingRoom) {
		c.fail(cause)
		return
	}
	c.beginClose(cause)
	c.steps |= peerFinished
}

// openingCheck returns when to look at a dial or handshake again.
func (c *Conn) openingCheck(now time.Duration) time.Duration {
	switch x := c.extras.Load(); {
	case c.at(opened | closing):
		return never
	case c.at(connecting):
		return x.dial.attemptDeadline
	default:
		return min(x.tls.deadline, later(now, crowdedPatience))
	}
}

func (c *Conn) checkOpening(now time.Duration) {
	switch x := c.extras.Load(); {
	case c.at(closing):
	case c.at(connecting):
		x.dial.checkTime(now)
	default:
		x.tls.checkTime(now)
	}
}
