package websocket

import (
	"errors"
	"fmt"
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
	ending, err := c.checkClose(code, reason, net.ErrClosed)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.closeAsked = true
	c.mu.Unlock()
	c.control(func() { c.beginClose(ending) })
	return nil
}

// CloseAfter is a Close that comes after d, whatever the traffic. Use it for "log in within
// 5 s". A later call replaces it, and one with a zero d only clears it, whatever its code. The
// cause in OnClose wraps os.ErrDeadlineExceeded.
//
// It fails as Close does, never waits, and is goroutine-safe.
func (c *Conn) CloseAfter(d time.Duration, code Code, reason string) error {
	if d == 0 {
		c.control(c.clearDeadline)
		return nil
	}
	ending, err := c.checkClose(code, reason, os.ErrDeadlineExceeded)
	if err != nil {
		return err
	}
	c.control(func() {
		if c.clearDeadline(); !c.raw.Closed() {
			c.needExtras().deadline = c.home.loop.NewTimeout(func() { c.beginClose(ending) })
			c.extras.deadline.Reset(d)
		}
	})
	return nil
}

func (c *Conn) clearDeadline() {
	if c.extras != nil && c.extras.deadline != nil {
		c.extras.deadline.Stop()
		c.extras.deadline = nil
	}
}

// checkClose returns the ending that a user's code and reason stand for.
func (c *Conn) checkClose(code Code, reason string, cause error) (*CloseError, error) {
	switch {
	case !code.allowedOnWire() && code != NoCode:
		return nil, fmt.Errorf("websocket: close code %d is reserved; an application's own are 4000 to 4999", code)
	case c.raw.Closed():
		return nil, net.ErrClosed
	case code == NoCode:
		reason = ""
	}
	// This also drops a character that the cut has split.
	return &CloseError{code, strings.ToValidUTF8(reason[:min(len(reason), maxReason)], ""), cause}, nil
}

func (c *Conn) beginClose(ending *CloseError) {
	if c.raw.CatchUp(); c.closeSent {
		return
	}
	if !c.inputEnded {
		c.setEnding(ending)
	}
	c.sendClose(ending.Code, ending.Reason)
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
	case c.inputEnded && !c.home.isClient():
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
	c.inputEnded = true
	c.decoder.release()
	c.charge()
}

// closeIfReplied sends a Close frame that has been waiting for holds. In a shutdown it also
// waits until the connection is writable, since requests are not read before that.
func (c *Conn) closeIfReplied() {
	c.raw.CatchUp()
	switch ending := c.ending(); {
	case c.closeSent || c.holds.Load() > 0:
	case c.inputEnded:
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
	case c.inputEnded:
		c.closeIfReplied()
	default:
		if _, err := c.home.loop.Schedule(0, c.closeIfReplied); err != nil {
			c.closeIfReplied()
		}
	}
}
