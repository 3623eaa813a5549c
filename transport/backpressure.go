package transport

import (
	"context"
	"slices"
	"sync"

	"github.com/fairloop/fairloop/loop"
)

// Conn.pauses is zero while input may be delivered. Above these three bits it counts the
// suspensions, and the linked sinks that are not writable.
const (
	userPause    int32 = 1 << iota
	upgradePause       // until a new layer has taken the kept input
	receivePause       // of the socket only
	onePause
)

// Pause stops OnData and OnEOF at once, and then reading. Pausing twice needs one Resume;
// for pauses with several reasons, use Suspend. It is goroutine-safe.
func (c *Conn) Pause() {
	c.pauses.Or(userPause)
	c.signals.Or(offerAgain)
	c.touch()
}

// Resume ends a Pause. Kept input is delivered without waiting for more. It is
// goroutine-safe.
func (c *Conn) Resume() {
	c.pauses.And(^userPause)
	c.touch()
}

// Suspend is a pause that only its own resume ends, so a login and a rate limit cannot undo
// each other. Both are goroutine-safe, and a second resume does nothing.
func (c *Conn) Suspend() (resume func()) {
	c.pauses.Add(onePause)
	c.signals.Or(offerAgain)
	c.touch()
	return sync.OnceFunc(func() {
		c.pauses.Add(-onePause)
		c.touch()
	})
}

// Paused reports whether input is held back, by a call, a link or the connection's own
// output. It is goroutine-safe.
func (c *Conn) Paused() bool { return c.pauses.Load() != 0 || c.status().pressure == pressureOnInput }

// SetKeepReading is Options.KeepReading for one connection. It is goroutine-safe.
func (c *Conn) SetKeepReading(keep bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keepsReading = keep
	c.setWritable(c.status().pressure == pressureNone)
	c.touch()
}

// Writable reports whether the connection takes writes, and its unsent output is within
// the watermarks. It is goroutine-safe.
func (c *Conn) Writable() bool {
	s := c.status()
	return s.pressure == pressureNone && s.write == writeOpen
}

// Unsent returns the number of written bytes that the kernel has not taken yet. It
// is goroutine-safe.
func (c *Conn) Unsent() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.out.Len()
}

// WriteWait is Write, but first waits until the connection is writable or ctx
// ends. It is goroutine-safe, and on any loop's goroutine returns
// [loop.ErrWouldBlock] instead of waiting.
func (c *Conn) WriteWait(ctx context.Context, p []byte) error {
	for ctx.Err() == nil {
		if err := c.TryWrite(p); err != ErrBackpressure { //nolint:errorlint // never wrapped
			return err
		}
		if loop.OnAnyLoop() {
			return loop.ErrWouldBlock
		}
		if room := c.roomSignal(); room != nil {
			select {
			case <-room:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

// roomSignal returns a channel to wait on, or nil if there is no need any more.
func (c *Conn) roomSignal() <-chan struct{} {
	x := c.needExtras()
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.status(); s.pressure == pressureNone || s.write != writeOpen {
		return nil
	}
	if x.room == nil {
		x.room = make(chan struct{})
	}
	return x.room
}

// wakeWriters ends the wait of WriteWait. The caller holds c.mu.
func (c *Conn) wakeWriters() {
	if x := c.extras.Load(); x != nil && x.room != nil {
		close(x.room)
		x.room = nil
	}
}

// Link pauses c whenever sink is not writable, until either closes, as a proxy
// needs. Neither pauses on its own output any more. The two may be on different
// loops, and each may have more links. It is goroutine-safe.
func (c *Conn) Link(sink *Conn) {
	x := sink.needExtras()
	sink.mu.Lock()
	if len(x.sources) == cap(x.sources) {
		x.sources = slices.DeleteFunc(x.sources, (*Conn).Closed)
	}
	if !sink.Closed() {
		if x.sources = append(x.sources, c); sink.status().pressure != pressureNone {
			c.pauses.Add(onePause)
		}
	}
	sink.mu.Unlock()
	c.SetKeepReading(true)
	sink.SetKeepReading(true)
}

// holdsUpInput reports whether the output keeps this or a linked connection paused.
func (c *Conn) holdsUpInput() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	x, pressure := c.extras.Load(), c.status().pressure
	return pressure == pressureOnInput || pressure == pressureOnWrites && x != nil && len(x.sources) > 0
}
