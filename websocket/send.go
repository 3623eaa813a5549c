package websocket

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"

	"github.com/gobwas/ws"

	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/transport"
)

// Send queues a copy of one message, and never waits. Messages go out in the order of
// the calls, and if they cannot, the connection closes with the cause. It is
// goroutine-safe.
func (c *Conn) Send(kind Kind, message []byte) error {
	onLoop := c.beginSend()
	if kind != Binary && (kind != Text || !onLoop || !isSameSlice(message, c.home.checked)) {
		if err := checkMessage(kind, message); err != nil {
			return err
		}
	}
	return c.countSent(c.send(kind, message, onLoop))
}

// TrySend is Send, but returns transport.ErrBackpressure and queues nothing while the
// connection is not writable. It is goroutine-safe.
func (c *Conn) TrySend(kind Kind, message []byte) error {
	if !c.raw.Writable() && !c.raw.Closing() {
		return transport.ErrBackpressure
	}
	return c.Send(kind, message)
}

// SendWait is Send, but first waits until the connection is writable or ctx ends. It
// is goroutine-safe, and on any loop's goroutine returns loop.ErrWouldBlock instead
// of waiting.
func (c *Conn) SendWait(ctx context.Context, kind Kind, message []byte) error {
	if err := c.raw.WriteWait(ctx, nil); err != nil {
		return err
	}
	return c.Send(kind, message)
}

// Writable reports whether unsent output is within the watermarks. It is
// goroutine-safe.
func (c *Conn) Writable() bool { return c.raw.Writable() }

// Ping sends a ping of up to 125 bytes, whose answer goes to a [PongHandler]. It
// never waits, and is goroutine-safe.
func (c *Conn) Ping(payload []byte) error {
	if len(payload) > maxControl {
		return fmt.Errorf("websocket: a ping of %d bytes is over %d", len(payload), maxControl)
	}
	return c.writeIfOpen(byte(opPing), payload, c.beginSend())
}

// beginSend keeps a send on the loop behind the broadcasts that were made there.
func (c *Conn) beginSend() (onLoop bool) {
	if onLoop = c.home.loop.InLoop(); onLoop {
		loopio.Of(c.home.loop).EndBurst()
	}
	return onLoop
}

func isSameSlice(a, b []byte) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

func checkMessage(kind Kind, message []byte) error {
	switch {
	case kind != Text && kind != Binary:
		return fmt.Errorf("websocket: kind %d is neither Text nor Binary", kind)
	case kind == Text && !validText(message):
		return ErrInvalidText
	default:
		return nil
	}
}

func (c *Conn) countSent(err error) error {
	if err == nil {
		c.home.counters.messagesOut.Add(1)
	}
	return err
}

func (c *Conn) send(kind Kind, message []byte, onLoop bool) error {
	switch {
	case c.agreed.sendsStream && len(message) >= deflateInStreamFrom:
		return c.sendInStream(kind, message, onLoop)
	case c.agreed.compresses() && len(message) >= deflateAloneFrom:
		block := deflate(message, c.agreed.windowBits, nil)
		defer block.Release()
		if len(block.Bytes) < len(message) {
			return c.writeIfOpen(byte(kind)|compressedBit, block.Bytes, onLoop)
		}
	}
	return c.writeIfOpen(byte(kind), message, onLoop)
}

// sendInStream compresses under the lock, since the peer's history must grow in the
// same order as ours.
func (c *Conn) sendInStream(kind Kind, message []byte, onLoop bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refusesSends(onLoop) {
		return net.ErrClosed
	}
	block := deflate(message, c.agreed.windowBits, c.extras.sent)
	defer block.Release()
	// It is sent even if it has grown, since only compressed messages enter the history.
	c.extras.sent.add(message, sentHistory)
	return c.writeFrame(byte(kind)|compressedBit, block.Bytes)
}

// refusesSends needs c.mu off the loop. Tasks that were queued before a Close from
// elsewhere may still send.
func (c *Conn) refusesSends(onLoop bool) bool { return c.closeSent || !onLoop && c.closeAsked }

func (c *Conn) writeIfOpen(first byte, payload []byte, onLoop bool) error {
	if !onLoop {
		c.mu.Lock()
		defer c.mu.Unlock()
	}
	if c.refusesSends(onLoop) {
		return net.ErrClosed
	}
	return c.writeFrame(first, payload)
}

func (c *Conn) writeFrame(first byte, payload []byte) error {
	var space [maxHeader]byte
	head := appendHeader(space[:0], first, len(payload))
	if c.home.isClient() {
		return c.writeMasked(head, payload)
	}
	_, err := c.raw.Writev(head, payload)
	return err
}

func (c *Conn) writeMasked(head, payload []byte) error {
	var mask [maskSize]byte
	rand.Read(mask[:])
	head[1] |= maskedBit
	masked := buffer.Get(len(payload))
	defer masked.Release()
	masked.Bytes = append(masked.Bytes, payload...)
	ws.Cipher(masked.Bytes, mask, 0)
	_, err := c.raw.Writev(head, mask[:], masked.Bytes)
	return err
}
