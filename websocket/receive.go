package websocket

import (
	"fmt"
	"time"

	"github.com/fairloop/fairloop/internal/optional"
	"github.com/fairloop/fairloop/internal/race"
	"github.com/fairloop/fairloop/transport"
)

// inflatedInATurn bounds how long compressed input holds the loop, since one read
// can inflate to a thousand times its size.
const inflatedInATurn = 1 << 20

// wire is a Conn as the transport sees it, which keeps these methods off Conn.
type wire Conn

// open begins the connection's life, on its loop, after the handshake.
func (c *Conn) open(raw *transport.Conn, h *home) {
	c.raw, c.home = raw, h
	h.admit(c)
	c.guard(h.handler, func() { h.handler.OnOpen(c) })
}

// OnOpen has nothing to do, because whoever ends the handshake calls open.
func (w *wire) OnOpen(*transport.Conn) {}

// Unwrap lets a slow report name the user's handler.
func (w *wire) Unwrap() any {
	if w.home == nil {
		return nil
	}
	return w.home.handler
}

// OnData takes one frame at a time, so that the transport can stop between two.
func (w *wire) OnData(_ *transport.Conn, data []byte) int {
	c, h := (*Conn)(w), w.home
	if c.pulse.silent = false; c.inputEnded {
		return len(data)
	}
	consumed, got, payload, violation := c.decoder.decode(data, rules{h.options.MaxMessage, !h.isClient(), c.agreed.compresses()})
	switch got {
	case gotNothing:
	case gotText:
		c.deliver(Text, payload)
	case gotBinary:
		c.deliver(Binary, payload)
	case gotDeflatedText:
		violation = c.deliverDeflated(Text)
	case gotDeflatedBinary:
		violation = c.deliverDeflated(Binary)
	case gotClose:
		violation = c.receiveClose(payload)
	default:
		violation = c.receiveControl(got, payload)
	}
	if violation != nil {
		h.counters.violations.Add(1)
		c.fail(violation)
		return len(data)
	}
	if p := c.decoder.partial; p != nil {
		if p.complete {
			if race.Enabled { // a test that keeps the slice then fails at once
				clear(p.bytes())
			}
			c.decoder.release()
		}
		c.charge()
	}
	return consumed
}

// charge tells the memory budget what the connection holds.
func (c *Conn) charge() {
	held := c.decoder.held()
	if c.agreed.receiveStream {
		held += cap(c.extras.received)
	}
	c.raw.Charge(held)
}

func (c *Conn) deliver(kind Kind, message []byte) {
	if c.closeSent && !c.isShuttingDown() {
		return
	}
	h := c.home
	if h.counters.messagesIn.Add(1); kind == Text {
		h.checked = message
	}
	c.guard(h.handler, func() { h.handler.OnMessage(c, kind, message[:len(message):len(message)]) })
	h.checked = nil
}

func (c *Conn) deliverDeflated(kind Kind) *CloseError {
	var earlier history
	if c.agreed.receiveStream {
		earlier = c.extras.received
	}
	h := c.home
	message, violation := c.decoder.inflate(h.options.MaxMessage, earlier)
	if violation != nil {
		return violation
	}
	if c.agreed.receiveStream {
		c.extras.received.add(message, receivedHistory)
	}
	c.deliver(kind, message)
	if h.inflated += len(message) + len(earlier); h.inflated >= inflatedInATurn {
		h.inflated = 0
		c.makeWay()
	}
	return nil
}

// makeWay leaves the rest of the input for the next round.
func (c *Conn) makeWay() {
	resume, release := c.raw.Suspend(), c.Hold()
	carryOn := func() {
		resume()
		release()
	}
	if c.home.loop.ExecuteTail(carryOn) != nil {
		carryOn()
	}
}

func (c *Conn) receiveControl(got event, payload []byte) *CloseError {
	h := c.home
	switch limit := h.options.MaxControlRate; {
	case c.flood.exceeds(limit, h.loop.Now()):
		return &CloseError{PolicyViolation, fmt.Sprintf("the limit is %d frames without data a second", limit), ErrFlood}
	case c.closeSent:
	case got == gotPing:
		_ = c.writeFrame(byte(opPong), payload) // it fails only on a connection that is closing
	case got == gotPong && string(payload) == heartbeatPayload:
		c.pulse.unanswered = max(c.pulse.unanswered, 1) - 1
	case got == gotPong:
		if handler, ok := optional.Find[PongHandler](h.handler); ok {
			c.guard(handler, func() { handler.OnPong(c, payload) })
		}
	}
	return nil
}

func (w *wire) OnWritability(_ *transport.Conn, writable bool) {
	c := (*Conn)(w)
	if handler, ok := optional.Find[WritabilityHandler](c.home.handler); ok {
		c.guard(handler, func() { handler.OnWritability(c, writable) })
	}
	if writable {
		c.repliesMayBeDone()
	}
}

// A floodMeter counts frames that carry no message, second by second.
type floodMeter struct {
	count  uint32
	second uint16
}

func (m *floodMeter) exceeds(limit int, now time.Duration) bool {
	if second := uint16(now / time.Second); second != m.second {
		*m = floodMeter{second: second}
	}
	m.count++
	return int64(m.count) > int64(limit)
}
