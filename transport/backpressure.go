package transport

import (
	"context"
	"slices"

	"github.com/fairloop/fairloop/loop"
)

// Writable reports whether unsent output is within the watermarks. It is
// goroutine-safe.
func (c *Conn) Writable() bool { return !c.is(unwritable | closeAsked | writesShut) }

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
		if room := c.awaitRoom(); room != nil {
			select {
			case <-room:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

// awaitRoom returns a channel to wait on, or nil if there is no need any more.
func (c *Conn) awaitRoom() <-chan struct{} {
	x := c.needExtras()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.is(unwritable) || c.is(closeAsked|writesShut) {
		return nil
	}
	if x.room == nil {
		x.room = make(chan struct{})
	}
	return x.room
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
	if !sink.is(closed) {
		if x.sources = append(x.sources, c); sink.is(unwritable) {
			c.flags.Add(linkPause)
		}
	}
	sink.mu.Unlock()
	for _, end := range []*Conn{c, sink} {
		end.flags.And(^pausesItself)
		end.touch()
	}
}

// setWritable records a crossed watermark. The caller holds c.mu.
func (c *Conn) setWritable(writable bool) {
	pauses := linkPause
	if writable {
		pauses = -pauses
		c.flags.And(^unwritable)
		c.wakeWriters()
	} else {
		c.flags.Or(unwritable | crossedHigh)
	}
	if x := c.extras.Load(); x != nil {
		for _, source := range x.sources {
			source.flags.Add(pauses)
			source.touch()
		}
	}
}

// wakeWriters ends the wait of WriteWait. The caller holds c.mu.
func (c *Conn) wakeWriters() {
	if x := c.extras.Load(); x != nil && x.room != nil {
		close(x.room)
		x.room = nil
	}
}
