package transport

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/fairloop/fairloop/internal/optional"
)

var (
	errReadTimeout = fmt.Errorf("transport: read timeout: %w", os.ErrDeadlineExceeded)
	errIdleTimeout = fmt.Errorf("transport: idle timeout: %w", os.ErrDeadlineExceeded)
	errDeadline    = fmt.Errorf("transport: the connection's deadline has passed: %w", os.ErrDeadlineExceeded)
)

// A silence is one of the options that time a lack of traffic.
type silence uint8

const (
	readTimeout silence = iota
	readIdle
	idleTimeout
	writeIdle
	silences
)

func (s silence) endsWithInput() bool  { return s != writeIdle }
func (s silence) endsWithOutput() bool { return s >= idleTimeout }

func (s silence) limit(o *Options) time.Duration {
	return [...]time.Duration{o.ReadTimeout, o.ReadIdle, o.IdleTimeout, o.WriteIdle}[s]
}

func (o *Options) timesInput() bool  { return o.ReadTimeout|o.ReadIdle|o.IdleTimeout != 0 }
func (o *Options) timesOutput() bool { return o.IdleTimeout|o.WriteIdle != 0 }

func (c *Conn) startClocks() {
	if o := c.home.options; o.timesInput() || o.timesOutput() {
		k, now := c.needClocks(), c.home.loop.Now()
		k.silentSince = [...]time.Duration{now, now, now, now}
	}
}

func (c *Conn) noteRead(size int) {
	if c.status().phase == phaseClosing {
		c.noteDiscard(size)
	} else if k := c.clocks(); k != nil && c.home.options.timesInput() {
		now := c.home.loop.Now()
		k.silentSince[readTimeout], k.silentSince[readIdle], k.silentSince[idleTimeout] = now, now, now
	}
}

func (c *Conn) noteWrite() {
	k := c.clocks()
	if k == nil {
		return
	}
	if c.home.options.timesOutput() {
		now := c.home.loop.Now()
		k.silentSince[idleTimeout], k.silentSince[writeIdle] = now, now
		if k.queued == 0 {
			k.lookedAt = now
			c.touch() // the kernel's queue is worth a look again
		}
	}
	k.stalled, k.queued = false, unknownQueue
}

// notePause takes the time of a pause off the silences that input would end.
func (c *Conn) notePause(k *clocks) {
	if c.Paused() == k.paused {
		return
	}
	now := c.home.loop.Now()
	if k.paused = !k.paused; k.paused {
		k.pausedAt = now
		return
	}
	for s := range writeIdle {
		k.silentSince[s] = min(k.silentSince[s]+now-k.pausedAt, now)
	}
}

func (s silence) due(c *Conn, k *clocks) time.Duration {
	limit, is := s.limit(c.home.options), c.status()
	switch {
	case limit == 0, is.phase != phaseOpen && is.phase != phaseFinishing:
	case s.endsWithInput() && k.paused:
	case !s.endsWithOutput() && is.read != readOpen:
	case !s.endsWithInput() && is.write != writeOpen:
	default:
		return later(k.silentSince[s], limit)
	}
	return never
}

// ring looks at the socket first, since the loop or the whole process may have been held up.
func (s silence) ring(c *Conn, k *clocks) {
	now := c.home.loop.Now()
	if s == idleTimeout && k.queued != 0 {
		unknown := k.queued == unknownQueue
		if c.lookAtOutput(k); unknown && k.queued > 0 {
			// Only a second look can tell whether the peer is taking it.
			limit := s.limit(c.home.options)
			k.silentSince[s] = now - limit + limit/looksPerTimeout
		}
		if now < s.due(c, k) {
			return
		}
	}
	switch o := c.home.options; {
	case o.ReadIdle == 0, o.ReadIdle >= o.ReadTimeout, k.silentSince[readIdle] != k.silentSince[readTimeout]:
	case s == readTimeout:
		return // the first ping is overdue too, and puts this off
	case s == readIdle:
		c.noteFirstPing(k, now)
	}
	if k.silentSince[s] = now; s.endsWithInput() && c.hasInput() || s == readTimeout && c.isOnItsWayToPing(k, now) {
		return
	}
	switch s {
	case readTimeout:
		k.readTimedOut = true
		c.closeSilent(errReadTimeout)
	case readIdle:
		if h, ok := optional.Find[ReadIdleHandler](*c.handler); ok {
			c.call(func() { h.OnReadIdle(c) })
		}
	case writeIdle:
		if h, ok := optional.Find[WriteIdleHandler](*c.handler); ok {
			c.call(func() { h.OnWriteIdle(c) })
		}
	default:
		c.tellIdle()
	}
}

// noteFirstPing gives the peer its usual time to answer, however late the ping is.
func (c *Conn) noteFirstPing(k *clocks, now time.Duration) {
	k.silentSince[readTimeout] = now - c.home.options.ReadIdle
	queued := int64(c.home.io.Network().Unacknowledged(c.fd))
	k.pingIsBehind, k.takenAtPing = queued > 0 || c.Unsent() > 0, int64(c.BytesOut())-queued
}

// isOnItsWayToPing reports whether the peer has been taking the output ahead of the ping, and so
// cannot be blamed for its silence. The heartbeat then starts over.
func (c *Conn) isOnItsWayToPing(k *clocks, now time.Duration) bool {
	if !k.pingIsBehind || int64(c.BytesOut())-int64(c.home.io.Network().Unacknowledged(c.fd)) <= k.takenAtPing {
		return false
	}
	k.pingIsBehind, k.silentSince[readIdle] = false, now
	return true
}

func (c *Conn) tellIdle() {
	switch h, takesOver := optional.Find[IdleHandler](*c.handler); {
	case takesOver:
		c.call(func() { h.OnIdle(c) })
	case c.sender == senderBlocked:
		c.abort(errIdleTimeout)
	default:
		c.closeSilent(errIdleTimeout)
	}
}

// closeSilent closes on a peer that may be gone, and so does not await its EOF. One that is
// still taking output gets the usual close, or input of its own could reset the rest.
func (c *Conn) closeSilent(cause error) {
	if c.beginClose(cause); c.Unsent() == 0 {
		c.endReads(readDone)
	}
}

type deadline struct {
	at    time.Duration
	cause error
}

// CloseAfter closes the connection after d, whatever its traffic, as CloseWithError does. Use it
// for "log in within 5 s". A later call replaces it, and one with a zero d only clears it. A
// nil cause stands for one that wraps os.ErrDeadlineExceeded. It is goroutine-safe.
func (c *Conn) CloseAfter(d time.Duration, cause error) {
	at := later(c.home.loop.Now(), max(d, 1))
	c.step(func() {
		if d != 0 {
			c.needClocks().deadline = &deadline{at, cmp.Or(cause, errDeadline)}
			c.touch()
		} else if k := c.clocks(); k != nil {
			k.deadline = nil
		}
	})
}

func (*Conn) deadlineDue(k *clocks) time.Duration {
	if k.deadline == nil {
		return never
	}
	return k.deadline.at
}

func (c *Conn) deadlineRings(k *clocks) {
	c.beginClose(k.deadline.cause)
	k.deadline = nil
}
