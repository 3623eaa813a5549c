package transport

import (
	"fmt"
	"os"
	"time"
)

const (
	// stallLimit is the default for a peer that takes nothing. TCP shows progress only when
	// the window reopens, which at 4 KiB/s can take minutes.
	stallLimit = 10 * time.Minute
	// Once the peer has taken everything, a close waits this long for its EOF, and discards
	// this much. Idle clients often never send one.
	lastWait     = time.Second
	discardLimit = 1 << 20
	// The kernel's queue is looked at this many times in a timeout.
	looksPerTimeout = 4
)

var (
	errWriteTimeout = fmt.Errorf("transport: write timeout, the peer is not reading: %w", os.ErrDeadlineExceeded)
	errCloseTimeout = fmt.Errorf("transport: close timeout, the peer is not reading: %w", os.ErrDeadlineExceeded)
)

// waitsOnPeer reports whether output is stuck, or a close awaits the peer's EOF.
func (c *Conn) waitsOnPeer() bool { return c.sender == senderBlocked || c.lingers() }

func (c *Conn) lingers() bool {
	s := c.status()
	return s.phase == phaseClosing && s.write == writeShut
}

func (c *Conn) noteStall(k *clocks) {
	waiting := c.waitsOnPeer()
	if waiting && !k.stalled {
		c.lookAtOutput(k)
		k.lastProgress = k.lookedAt
	}
	k.stalled = waiting
}

// lookAtOutput notes whether the peer has taken anything from the kernel since the last look.
func (c *Conn) lookAtOutput(k *clocks) {
	queued := int32(c.untaken())
	k.lookedAt = c.home.loop.Now()
	if k.queued > 0 && queued != k.queued {
		k.lastProgress, k.silentSince[idleTimeout] = k.lookedAt, k.lookedAt
	}
	k.queued = queued
}

// untaken returns the output that is still in the kernel. It leaves out the ending, whose FIN
// counts as a byte, so that a close does not wait for a peer that had everything and is gone.
func (c *Conn) untaken() int {
	if c.home.unix && c.lingers() {
		return 0 // it is in the peer's own queue, where a close leaves it
	}
	queued := c.home.io.Network().Unacknowledged(c.fd)
	if c.status().write == writeShut {
		queued -= c.layer().farewellSize() + 1
	}
	return max(queued, 0)
}

func (c *Conn) nextLook(k *clocks) time.Duration {
	if k.queued == 0 {
		return never
	}
	interval, _ := c.patience(k)
	if idle := c.home.options.IdleTimeout; idle > 0 {
		interval = min(interval, idle)
	}
	if c.lingers() { // the end should not be noticed long after it has come
		interval = min(interval, max(k.lookedAt-k.lastProgress, lastWait), 2*lastWait)
	}
	if interval == never {
		return never
	}
	return later(k.lookedAt, max(interval/looksPerTimeout, 1))
}

// patience returns how long the connection may wait on its peer without progress, and what
// it fails with then. Nil means that the peer has everything.
func (c *Conn) patience(k *clocks) (time.Duration, error) {
	o := c.home.options
	limit, cause := never, errWriteTimeout
	switch {
	case !k.stalled:
		return never, nil
	case c.lingers() && (k.queued == 0 || !c.opened): // an alert is not worth the long wait
		return min(o.CloseTimeout, lastWait), nil
	case o.WriteTimeout > 0:
		limit = o.WriteTimeout
	case o.WriteTimeout == 0 && c.holdsUpInput():
		limit = stallLimit
	}
	if c.status().phase >= phaseFinishing && o.CloseTimeout < limit {
		limit, cause = o.CloseTimeout, errCloseTimeout
	}
	if k.readTimedOut && o.ReadTimeout < limit { // the peer is silent, and takes nothing either
		limit, cause = o.ReadTimeout, errReadTimeout
	}
	return limit, cause
}

func (c *Conn) stallDue(k *clocks) time.Duration {
	limit, _ := c.patience(k)
	return later(k.lastProgress, limit)
}

func (c *Conn) stallRings(k *clocks) {
	if c.lookAtOutput(k); k.lookedAt < c.stallDue(k) {
		return
	}
	if _, cause := c.patience(k); cause != nil {
		c.abort(cause)
	} else {
		c.endReads(readDone)
	}
}

// noteDiscard counts the input of a closing connection. Until the peer has taken everything it
// is read without limit, since the peer may read only once it has written.
func (c *Conn) noteDiscard(size int) {
	k := c.needClocks()
	k.discarded = min(k.discarded+int32(size), discardLimit)
	if k.discarded == discardLimit && c.lingers() {
		if c.lookAtOutput(k); k.queued == 0 {
			c.touch()
		}
	}
}

func (c *Conn) hasDiscardedEnough() bool {
	k := c.clocks()
	return k != nil && k.discarded == discardLimit && k.stalled && k.queued == 0 && c.lingers()
}
