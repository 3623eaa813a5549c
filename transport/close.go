package transport

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/optional"
	"github.com/fairloop/fairloop/internal/sys"
)

// Close ends the connection without losing output. It follows earlier writes and,
// from off the loop, earlier tasks. The connection sends what is left and FIN, then
// discards input until the peer's EOF, since closing on unread input would reset
// the stream. OnClose follows that, or Options.CloseTimeout without progress.
//
// It never waits, returns net.ErrClosed if the connection has already ended, and
// is goroutine-safe.
func (c *Conn) Close() error { return c.CloseWithError(net.ErrClosed) }

// CloseWithError is Close, with cause for OnClose. It is goroutine-safe.
func (c *Conn) CloseWithError(cause error) error {
	return c.askClose(func() { c.beginClose(cmp.Or(cause, net.ErrClosed)) })
}

// CloseWrite sends FIN after earlier writes and, from off the loop, earlier tasks,
// and goes on reading. The connection closes once the peer has sent its EOF too.
// It is goroutine-safe.
func (c *Conn) CloseWrite() error { return c.askClose(func() { c.shutWrites(nil) }) }

func (c *Conn) askClose(step func()) error {
	if c.is(closed) {
		return net.ErrClosed
	}
	c.mu.Lock()
	c.flags.Or(closeAsked)
	c.wakeWriters()
	c.mu.Unlock()
	c.control(step)
	return nil
}

// Abort resets the connection at once, and drops unsent output. It is
// goroutine-safe.
func (c *Conn) Abort() { c.fail(ErrAborted) }

// shutWrites refuses further writes, and has FIN follow the last. A cause counts
// unless there is an earlier one.
func (c *Conn) shutWrites(cause error) {
	c.mu.Lock()
	c.flags.Or(writesShut)
	c.cause = cmp.Or(c.cause, cause)
	c.wakeWriters()
	c.mu.Unlock()
	c.steps |= finWanted
	c.touch()
}

func (c *Conn) beginClose(cause error) {
	if c.at(closing) {
		return
	}
	if c.steps |= closing; cause != nil && !errors.Is(cause, net.ErrClosed) {
		c.mu.Lock()
		if !c.is(failed | closed) {
			c.cause = cause // it says more than an EOF or a shutdown before it
		}
		c.mu.Unlock()
	}
	c.shutWrites(cause)
}

// closeOnceDone closes the connection when its output and holds are gone.
func (c *Conn) closeOnceDone(cause error) {
	c.mu.Lock()
	c.cause = cmp.Or(c.cause, cause)
	c.mu.Unlock()
	c.steps |= closeWhenDone
	c.touch()
}

// drain tells the connection of a graceful shutdown.
func (c *Conn) drain() {
	if c.at(toldDrain) || c.is(failed|closed) {
		return
	}
	c.steps |= toldDrain
	switch h, takesOver := optional.Find[DrainHandler](c.home.handler); {
	case !c.at(opened):
		c.fail(ErrShutdown)
	case c.at(closing):
		c.touch() // its wait for the peer gets shorter
	case takesOver:
		c.call(func() { h.OnDrain(c) })
	default:
		c.closeOnceDone(ErrShutdown)
	}
}

// fail ends the connection abruptly. The first such cause replaces a graceful one,
// since output may be lost. It is goroutine-safe.
func (c *Conn) fail(cause error) {
	c.mu.Lock()
	c.markFailed(cause)
	c.mu.Unlock()
	c.touch()
}

// markFailed is fail for a caller that holds c.mu, and calls touch afterwards.
func (c *Conn) markFailed(cause error) {
	if !c.is(failed | closed) {
		c.flags.Or(failed | writesShut)
		c.cause = cause
		c.wakeWriters()
		c.charge(&c.outputCharge, 0)
		c.charge(&c.inputCharge, 0)
	}
}

func (c *Conn) failCall(call string, errno syscall.Errno) { c.fail(os.NewSyscallError(call, errno)) }

// isFinished reports whether both directions have ended in good order.
func (c *Conn) isFinished() bool {
	return c.at(finSent) && c.at(peerFinished) && c.at(closing|toldEOF) || c.at(gaveUp)
}

// tearDown frees the connection, once the backend has let go of its socket.
func (c *Conn) tearDown() {
	b := c.home.io.Backend()
	if c.at(receiving | awaitingRoom) {
		b.Cancel(backend.Receive, c.socket)
		b.Cancel(backend.Writable, c.socket)
		return
	}
	cause, reset := c.markClosed()
	if c.socket.FD >= 0 {
		if reset {
			sys.ResetOnClose(c.socket.FD)
		}
		b.Release(c.socket)
	}
	c.home.io.Detach(c.socket.Slot)
	c.announceClose(cause)
}

// markClosed drops the output and returns the cause. A failure resets the stream,
// so that the peer cannot take it for complete.
func (c *Conn) markClosed() (cause error, reset bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cause = cmp.Or(c.cause, io.EOF)
	reset = c.is(failed)
	c.flags.Or(closed | writesShut)
	c.out = c.out.Discard()
	c.charge(&c.outputCharge, 0)
	c.charge(&c.inputCharge, 0)
	if c.is(unwritable) {
		c.setWritable(true)
	}
	if x := c.extras.Load(); x != nil {
		x.sources = nil
		if x.tls != nil {
			x.tls.close()
		}
		if x.cancel != nil {
			x.cancel(c.cause)
		}
	}
	return c.cause, reset
}

func (c *Conn) announceClose(cause error) {
	x := c.extras.Load()
	if x != nil {
		x.clocks.stop()
	}
	switch {
	case c.at(opened):
		c.call(func() { c.home.handler.OnClose(c, cause) })
	case x != nil && x.dial != nil:
		x.dial.finish(cause)
	case x != nil && x.tls != nil:
		c.reportHandshakeError(cause)
	}
	c.kept.Consume(c.kept.Len())
	if c.home.shard != nil {
		c.home.shard.remove(c)
	}
	if c.home.inbound {
		c.home.io.Release()
	}
}
