package transport

import (
	"cmp"
	"io"
	"net"
	"sync/atomic"

	"github.com/fairloop/fairloop/backend"
)

// Close ends the connection without losing output. It follows earlier writes and,
// from off the loop, earlier tasks. The connection sends what is left and FIN, and
// discards input meanwhile, since closing on unread input would reset the stream. OnClose
// comes with the peer's EOF, about a second after the peer has taken everything, or after
// Options.CloseTimeout without progress.
//
// It never waits, returns net.ErrClosed if the connection has already ended, and
// is goroutine-safe.
func (c *Conn) Close() error { return c.CloseWithError(net.ErrClosed) }

// CloseWithError is Close, with cause for OnClose. It is goroutine-safe.
func (c *Conn) CloseWithError(cause error) error {
	cause = cmp.Or(cause, net.ErrClosed)
	return c.endAfterTasks(cause, func() { c.beginClose(cause) })
}

// CloseWrite sends FIN after earlier writes and, from off the loop, earlier tasks,
// and goes on reading. The connection closes once the peer has sent its EOF too.
// It is goroutine-safe.
func (c *Conn) CloseWrite() error { return c.endAfterTasks(nil, c.flushWrites) }

func (c *Conn) endAfterTasks(cause error, end func()) error {
	switch {
	case c.Closed():
		return net.ErrClosed
	case c.home.loop.InLoop():
		c.takeBroadcasts()
		end()
	default:
		c.endWrites(cause)
		c.afterTasks(func() {
			c.takeBroadcasts()
			end()
		})
	}
	return nil
}

// CloseWhenDone is the close that an EOF or a shutdown makes by default: the connection
// stays in use until its output is sent and no hold is left. Call it in OnDrain or OnEOF
// after a goodbye, so that replies still under way are not lost. It is goroutine-safe.
func (c *Conn) CloseWhenDone() {
	c.afterTasks(func() {
		switch {
		case c.drain >= drainTold:
			c.finish(ErrShutdown)
		case c.status().read == readDone:
			c.finish(io.EOF)
		default:
			c.finish(net.ErrClosed)
		}
	})
}

// Abort resets the connection at once, and drops unsent output. It is
// goroutine-safe.
func (c *Conn) Abort() { c.reset(ErrAborted) }

// AbortWithError is Abort, with cause for OnClose. It is goroutine-safe.
func (c *Conn) AbortWithError(cause error) { c.reset(cmp.Or(cause, ErrAborted)) }

// Closing reports whether the connection is on its way to OnClose, or past it. It is
// goroutine-safe.
func (c *Conn) Closing() bool { return c.Cause() != nil }

// Closed reports whether the connection has ended. It is goroutine-safe.
func (c *Conn) Closed() bool { return c.status().phase == phaseClosed }

// Cause returns why the connection is closing, or nil if it is not. Until OnClose, a failure
// can still replace it. It is goroutine-safe.
func (c *Conn) Cause() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.causeLocked()
}

// Hold keeps the peer's EOF and a graceful shutdown from closing the connection
// until release is called, for a reply that is made elsewhere. Both are
// goroutine-safe. A release takes effect after the caller's earlier writes and
// tasks, and a second one does nothing.
func (c *Conn) Hold() (release func()) {
	c.holds.Add(1)
	var released atomic.Bool
	return func() {
		if !released.Swap(true) {
			c.releaseAfterTasks()
		}
	}
}

// releaseAfterTasks wakes the loop only for a connection that is waiting to close. One that
// comes to that later has a loop that is awake, and finds the release.
func (c *Conn) releaseAfterTasks() {
	if c.home.loop.InLoop() {
		c.release()
	} else if c.home.io.PostLazy(c.release) == nil && c.status().phase == phaseFinishing {
		c.touch()
	}
}

func (c *Conn) release() {
	if c.holds.Add(-1) == 0 && c.status().phase == phaseFinishing {
		c.touch()
	}
}

// tearDown frees the connection, once the backend has let go of its socket. Each operation
// that ends asks for another flush.
func (c *Conn) tearDown() {
	h, b := c.home, c.home.io.Backend()
	if spliceEnded := c.splicer().stop(); c.receiving || c.sender >= senderSending || !spliceEnded {
		b.Cancel(backend.Receive, c.socket())
		b.Cancel(backend.Writable, c.socket())
		return
	}
	if c.mu.Lock(); c.isLent() {
		c.mu.Unlock()
		return
	}
	cause, lostOutput := c.markClosed(io.EOF)
	c.dropOutput()
	c.layer().close(c)
	var groups []*Group
	if x := c.extras.Load(); x != nil {
		if groups, x.groups, x.sources = x.groups, nil, nil; x.cancel != nil {
			x.cancel(cause)
		}
	}
	c.uncharge()
	c.mu.Unlock()

	if h.shard != nil {
		h.shard.server.conns.Add(-1) // first, so that a client that sees the close finds its place free
	}
	if lostOutput {
		h.io.Network().ResetOnClose(c.fd) // so that the peer cannot take the stream for complete
	}
	b.Release(c.socket())
	h.io.Detach(c.slot)
	c.stopClocks()
	for _, g := range groups {
		g.Leave(c)
	}
	if c.layer().closed(c, cause); c.opened {
		c.call(func() { (*c.handler).OnClose(c, cause) })
	}
	c.kept.Consume(c.kept.Len())
	h.roster.remove(c)
	if h.shard != nil {
		h.shard.server.leave()
	}
	if h.origin != dialled {
		h.io.Release()
	}
}
