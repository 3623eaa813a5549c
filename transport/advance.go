package transport

import (
	"io"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/optional"
)

// connOwner is a Conn as the loop sees it, which keeps these methods off Conn.
type connOwner Conn

func (o *connOwner) Complete(event *backend.Event) {
	c := (*Conn)(o)
	switch {
	case event.Op == backend.Send:
		c.sent(event.N, event.Err)
	case event.More:
		c.received(event.Data)
	case event.Op == backend.Receive:
		c.steps &^= receiving
		if event.Err == 0 {
			c.mu.Lock() // a direct send that has taken the socket's error records it first
			c.steps |= peerFinished
			c.mu.Unlock()
			if t := c.session(); t != nil && !c.at(opened|closing) {
				t.feedEOF()
			}
		}
		c.ended("read", event.Err)
	case c.at(connecting):
		c.steps &^= awaitingRoom
		c.extras.Load().dial.connectEnded(event.Err)
	default:
		c.steps &^= awaitingRoom
		c.ended("poll", event.Err)
	}
}

// ended reacts to the last event of an operation. advance starts it again if it is
// still wanted.
func (c *Conn) ended(operation string, errno syscall.Errno) {
	switch errno {
	case 0, syscall.ECANCELED, syscall.EINTR:
	case syscall.ENOBUFS, syscall.ENOMEM:
		c.backOff()
	default:
		c.failCall(operation, errno)
	}
	c.touch()
}

func (o *connOwner) Stop(stage loopio.Stage) {
	switch c := (*Conn)(o); {
	case stage == loopio.StageAbort:
		c.fail(ErrAborted)
	case !c.at(opened) && c.home.shard == nil: // a dial is told once it opens
		c.extras.Load().dial.stage = stage
	case stage == loopio.StageFinish || c.home.inbound:
		c.drain()
	}
}

func (o *connOwner) Flush() { (*Conn)(o).advance() }

// advance brings the connection in line with its flags and steps. Everything that
// changes them ends up here, at the next flush, so no callback runs inside another.
func (c *Conn) advance() {
	flags := c.flags.And(^flushRequested)
	if flags&^(flushRequested|pausesItself) == 0 && c.steps == opened|receiving && c.extras.Load() == nil {
		c.send() // the usual case: there is only new output
		return
	}
	if flags&closed != 0 {
		return
	}
	if c.at(opened) && !c.at(closing) {
		c.deliverPending()
	}
	sending := false
	if !c.is(failed) && !c.at(connecting) {
		c.updateReceive()
		sending = c.send()
	}
	// A failure that came after the send was queued has asked for another flush.
	if !sending && (c.is(failed) || c.isFinished()) {
		c.tearDown()
	} else {
		c.updateClocks()
	}
}

// open starts the connection's life on its loop, once its socket is connected.
func (c *Conn) open() {
	c.steps |= opened
	c.startClocks()
	c.call(func() { c.home.handler.OnOpen(c) })
	if x := c.extras.Load(); x != nil && x.dial != nil {
		x.dial.finish(nil)
	}
	c.touch()
}

// deliverPending makes the callbacks that were waiting for a change of state.
func (c *Conn) deliverPending() {
	if c.flags.And(^pausedSince)&pausedSince != 0 && c.kept.Len() > 0 || c.at(inputUnoffered) {
		c.offerKept()
	}
	// Even a crossing that is already over is told: a writer may be waiting for its end.
	if c.flags.And(^crossedHigh)&crossedHigh != 0 && !c.at(toldUnwritable) {
		c.tellWritability(false)
	}
	if c.at(toldUnwritable) && !c.is(unwritable) {
		c.tellWritability(true)
	}
	if c.steps&(peerFinished|toldEOF|inputUnoffered) == peerFinished && c.mayDeliver() && !c.is(pausedSince) {
		c.steps |= toldEOF
		if t := c.session(); t != nil && !t.notified {
			c.closeOnceDone(ErrTruncated)
		} else if h, ok := optional.Find[EOFHandler](c.home.handler); ok {
			c.call(func() { h.OnEOF(c) })
		} else {
			c.closeOnceDone(io.EOF)
		}
	}
	if c.at(closeWhenDone) && c.holds.Load() == 0 && c.Unsent() == 0 {
		c.beginClose(nil)
	}
}

func (c *Conn) tellWritability(writable bool) {
	c.steps ^= toldUnwritable
	if h, ok := optional.Find[WritabilityHandler](c.home.handler); ok && !c.is(failed) {
		c.call(func() { h.OnWritability(c, writable) })
	}
}
