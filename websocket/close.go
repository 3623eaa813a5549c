package websocket

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/fairloop/fairloop/transport"
)

// These bound the wait for the peer's part of the closing handshake. The transport's
// own close follows, which still sends all output to a peer that reads.
const (
	closeWait    = 5 * time.Second
	shutdownWait = time.Second
)

// Close starts the closing handshake, after earlier sends and, from off the loop,
// earlier tasks and broadcasts. From then on no message is delivered. A reason is cut
// to the 123 bytes that fit, and NoCode sends neither.
//
// It never waits, returns net.ErrClosed if the connection has already ended, and is
// goroutine-safe.
func (c *Conn) Close(code Code, reason string) error {
	switch {
	case !code.allowedOnWire() && code != NoCode:
		return fmt.Errorf("websocket: close code %d is reserved; an application's own are 4000 to 4999", code)
	case c.raw.Closed():
		return net.ErrClosed
	case code == NoCode:
		reason = ""
	}
	// This also drops a character that the cut has split.
	reason = strings.ToValidUTF8(reason[:min(len(reason), maxReason)], "")
	c.mu.Lock()
	c.closeAsked = true
	c.mu.Unlock()
	c.control(func() { c.beginClose(code, reason) })
	return nil
}

func (c *Conn) beginClose(code Code, reason string) {
	if c.raw.CatchUp(); c.closeSent {
		return
	}
	if !c.peerClosed {
		c.setEnding(&CloseError{code, reason, net.ErrClosed})
	}
	c.sendClose(code, reason)
	c.raw.Resume() // to read the answer
	c.awaitPeer()
}

// Abort resets the connection at once, with no Close frame, and drops unsent output.
// It is goroutine-safe.
func (c *Conn) Abort() { c.raw.Abort() }

func (c *Conn) ending() *CloseError {
	if c.extras == nil {
		return nil
	}
	return c.extras.ending
}

func (c *Conn) setEnding(cause *CloseError) { c.needExtras().ending = cause }

// isShuttingDown reports a close that neither the user nor the peer asked for, so
// that messages on their way are still wanted.
func (c *Conn) isShuttingDown() bool {
	ending := c.ending()
	return ending != nil && errors.Is(ending.Err, transport.ErrShutdown)
}

func (c *Conn) sendClose(code Code, reason string) {
	c.mu.Lock()
	c.closeSent = true
	c.mu.Unlock()
	_ = c.writeFrame(byte(opClose), closePayload(code, reason)) // it fails only on a connection that is closing
}

// awaitPeer follows our Close frame. A server ends the stream once both frames have
// passed, and a client waits for that.
func (c *Conn) awaitPeer() {
	switch {
	case c.peerClosed && !c.home.isClient():
		_ = c.raw.CloseWithError(c.ending()) // or it has ended already
	case c.isShuttingDown():
		c.raw.CloseAfter(shutdownWait, c.ending())
	default:
		c.raw.CloseAfter(closeWait, c.ending())
	}
}

func (c *Conn) receiveClose(payload []byte) (violation *CloseError) {
	said, violation := parseClose(payload)
	if violation != nil {
		return violation
	}
	c.stopInput()
	if c.closeSent {
		c.awaitPeer()
	} else {
		c.setEnding(said)
		c.closeIfReplied()
	}
	return nil
}

func (c *Conn) stopInput() {
	c.peerClosed = true
	c.decoder.release()
	c.charge()
}

// closeIfReplied sends a Close frame that has been waiting for holds. A shutdown also
// waits for a pause by the output to end, since requests may be queued behind that.
func (c *Conn) closeIfReplied() {
	c.raw.CatchUp()
	switch ending := c.ending(); {
	case c.closeSent || c.holds.Load() > 0:
	case c.peerClosed:
		c.sendClose(ending.Code, "")
		c.awaitPeer()
	case c.raw.Writable():
		c.sendClose(ending.Code, ending.Reason)
		c.awaitPeer()
	}
}

// repliesMayBeDone looks again in the next round, by when input that a pause held
// back has been delivered, and has taken its own holds.
func (c *Conn) repliesMayBeDone() {
	switch {
	case c.ending() == nil || c.closeSent:
	case c.peerClosed:
		c.closeIfReplied()
	default:
		if _, err := c.home.loop.Schedule(0, c.closeIfReplied); err != nil {
			c.closeIfReplied()
		}
	}
}

// fail tells the peer why it is dropped, and does not wait for its answer.
func (c *Conn) fail(cause *CloseError) {
	c.raw.CatchUp()
	if c.stopInput(); !c.closeSent {
		c.setEnding(cause)
		c.sendClose(cause.Code, cause.Reason)
	}
	_ = c.raw.CloseWithError(c.ending()) // or it has ended already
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
	case c.peerClosed, c.closeSent && (hungUp || errors.Is(cause, ending)):
		return ending
	case errors.Is(cause, io.EOF):
		return &CloseError{Code: Abnormal, Err: io.ErrUnexpectedEOF}
	default:
		return &CloseError{Code: Abnormal, Err: cause}
	}
}
