package websocket

import (
	"errors"
	"io"
	"os"

	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/transport"
)

// These are the endings that neither side asked for, and the cause that OnClose gets.

// fail tells the peer why it is dropped, and does not wait for its answer.
func (c *Conn) fail(cause *CloseError) {
	c.closeNow(cause)
	c.stopInput()
}

// closeNow is fail without freeing the message, which an OnMessage further up the stack may
// still be reading.
func (c *Conn) closeNow(cause *CloseError) {
	c.raw.CatchUp()
	if c.inputEnded = true; !c.closeSent {
		c.setEnding(cause)
		c.sendClose(cause.Code, cause.Reason)
	}
	_ = c.raw.CloseWithError(c.ending()) // or it has ended already
}

// guard runs the user's code. The loop reports a panic in it, and the peer learns only that
// the fault was ours.
func (c *Conn) guard(code any, call func()) {
	if panicked := loopio.Of(c.home.loop).Guard(code, call); panicked != nil {
		c.closeNow(&CloseError{InternalError, "internal error", panicked})
	}
}

func (c *Conn) drain() {
	if c.closeSent {
		c.raw.CloseAfter(shutdownWait, c.ending())
	} else if c.ending() == nil {
		c.setEnding(&CloseError{GoingAway, "shutting down", transport.ErrShutdown})
		c.repliesMayBeDone()
	}
}

func (w *wire) OnDrain(*transport.Conn) { (*Conn)(w).drain() }

func (w *wire) OnIdle(*transport.Conn) {
	(*Conn)(w).fail(&CloseError{GoingAway, "idle timeout", os.ErrDeadlineExceeded})
}

func (w *wire) OnClose(_ *transport.Conn, cause error) {
	c, h := (*Conn)(w), w.home
	c.decoder.release()
	c.clearDeadline()
	if h.dismiss(c); !h.isClient() {
		defer h.server.leave()
	}
	h.handler.OnClose(c, c.explain(cause))
}

// explain turns the transport's cause into the user's. A failure after the peer's
// Close frame does not count, as many peers leave without reading the answer.
func (c *Conn) explain(cause error) *CloseError {
	ending := c.ending()
	hungUp := errors.Is(cause, io.EOF) || errors.Is(cause, transport.ErrTruncated)
	switch {
	case c.inputEnded, c.closeSent && (hungUp || errors.Is(cause, ending)):
		return ending
	case errors.Is(cause, io.EOF):
		return &CloseError{Code: Abnormal, Err: io.ErrUnexpectedEOF}
	default:
		return &CloseError{Code: Abnormal, Err: cause}
	}
}
