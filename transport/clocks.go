package transport

import (
	"math"
	"time"

	"github.com/fairloop/fairloop/loop"
)

const (
	// retryDelay is the wait after the kernel ran short of memory or descriptors.
	retryDelay = 20 * time.Millisecond

	never time.Duration = math.MaxInt64
)

// clocks serve all of a connection's timeouts with one entry on the wheel. Traffic
// only notes the time; the entry works out what is due when it fires. A time is on the
// loop's clock, and zero where it does not apply.
type clocks struct {
	timeout *loop.Timeout
	due     time.Duration // when that fires

	silentSince [silences]time.Duration
	pausedAt    time.Duration
	takenAtPing int64 // by the peer, of all output, at the first OnReadIdle of this silence

	// A slow peer's progress shows only in the kernel's queue.
	queued       int32 // at the last look, or unknownQueue if there has been a send since
	discarded    int32 // bytes of input, since the close began
	lookedAt     time.Duration
	lastProgress time.Duration

	retryAt, graceEnd time.Duration
	deadline          *deadline

	pingIsBehind bool // other output
	paused       bool
	readTimedOut bool
	stalled      bool // the connection is waiting on its peer
}

const unknownQueue = -1

// An alarm is one reason to wake a connection.
type alarm struct {
	due  func(*Conn, *clocks) time.Duration // or never
	ring func(*Conn, *clocks)
}

// alarms ring in this order. Each moves its own due time on.
var alarms []alarm

func init() { // their functions lead back to the list, which an initialiser may not
	alarms = []alarm{
		{func(_ *Conn, k *clocks) time.Duration { return ifSet(k.retryAt) }, func(_ *Conn, k *clocks) { k.retryAt = 0 }},
		{func(_ *Conn, k *clocks) time.Duration { return ifSet(k.graceEnd) }, (*Conn).endGrace},
		{(*Conn).nextLook, (*Conn).lookAtOutput},
		{(*Conn).stallDue, (*Conn).stallRings},
		{(*Conn).deadlineDue, (*Conn).deadlineRings},
	}
	for s := range silences {
		alarms = append(alarms, alarm{s.due, s.ring})
	}
}

func ifSet(at time.Duration) time.Duration {
	if at == 0 {
		return never
	}
	return at
}

// later adds a timeout to a time. Zero is no timeout, and the sum saturates.
func later(start, timeout time.Duration) time.Duration {
	if timeout <= 0 || timeout > never-start {
		return never
	}
	return start + timeout
}

// clocks returns nil for a connection that has needed none.
func (c *Conn) clocks() *clocks {
	if x := c.extras.Load(); x != nil {
		return x.clocks
	}
	return nil
}

func (c *Conn) needClocks() *clocks {
	x := c.needExtras()
	if x.clocks == nil {
		x.clocks = new(clocks)
	}
	return x.clocks
}

func (c *Conn) stopClocks() {
	if k := c.clocks(); k != nil && k.timeout != nil {
		k.timeout.Stop()
	}
}

func (c *Conn) backOff() { c.needClocks().retryAt = c.home.loop.Now() + retryDelay }

func (c *Conn) isBackingOff() bool {
	k := c.clocks()
	return k != nil && k.retryAt != 0
}

// updateClocks notes pauses and stalls, and sets the wheel for the nearest alarm.
func (c *Conn) updateClocks() {
	if c.clocks() == nil && !c.waitsOnPeer() {
		return
	}
	k := c.needClocks()
	c.notePause(k)
	c.noteStall(k)
	next := never
	for _, a := range alarms {
		next = min(next, a.due(c, k))
	}
	if next == never || k.due != 0 && k.due <= next {
		return
	}
	if k.timeout == nil {
		k.timeout = c.home.loop.NewTimeout(c.ringAlarms)
	}
	k.due = next
	k.timeout.Reset(next - c.home.loop.Now())
}

func (c *Conn) ringAlarms() {
	k, now := c.clocks(), c.home.loop.Now()
	k.due = 0
	c.touch() // which sets the wheel again
	c.notePause(k)
	for _, a := range alarms {
		if c.status().phase < phaseAborting && now >= a.due(c, k) {
			a.ring(c, k)
		}
	}
}
