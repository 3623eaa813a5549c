package websocket

import (
	"errors"
	"net"
	"sync"
)

// A Prepared is a message for many connections. It is framed once, and compressed
// once for each size of window in use, and the connections share those bytes.
type Prepared struct {
	kind           Kind
	frame, message []byte // the message is the end of the frame
	deflated       [maxWindowBits - minWindowBits + 1]struct {
		once  sync.Once
		frame []byte // nil if it is no shorter
	}
}

// Prepare copies a message for [Conn.SendPrepared]. It is goroutine-safe.
func Prepare(kind Kind, message []byte) (*Prepared, error) {
	if err := checkMessage(kind, message); err != nil {
		return nil, err
	}
	frame := newFrame(byte(kind), message)
	return &Prepared{kind: kind, frame: frame, message: frame[len(frame)-len(message):]}, nil
}

func newFrame(first byte, payload []byte) []byte {
	return append(appendHeader(make([]byte, 0, maxHeader+len(payload)), first, len(payload)), payload...)
}

func (p *Prepared) frameFor(agreed agreement) (frame []byte, compressed bool) {
	if !agreed.compresses() || len(p.message) < deflateAloneFrom {
		return p.frame, false
	}
	variant := &p.deflated[agreed.windowBits-minWindowBits]
	variant.once.Do(func() {
		block := deflate(p.message, agreed.windowBits, nil)
		defer block.Release()
		if len(block.Bytes) < len(p.message) {
			variant.frame = newFrame(byte(p.kind)|compressedBit, block.Bytes)
		}
	})
	if variant.frame == nil {
		return p.frame, false
	}
	return variant.frame, true
}

// SendPrepared is Send without the copy. A client still makes one, since it must
// mask. It is goroutine-safe.
func (c *Conn) SendPrepared(p *Prepared) error { return c.sendPrepared(p, c.beginSend()) }

func (c *Conn) sendPrepared(p *Prepared, onLoop bool) error {
	if p == nil || p.frame == nil {
		return errors.New("websocket: the message did not come from Prepare")
	}
	if c.home.isClient() {
		return c.countSent(c.send(p.kind, p.message, onLoop))
	}
	frame, compressed := p.frameFor(c.agreed)
	entersHistory := compressed && c.agreed.sendsStream
	if !onLoop || entersHistory {
		c.mu.Lock()
		defer c.mu.Unlock()
	}
	if c.refusesSends(onLoop) {
		return net.ErrClosed
	}
	if entersHistory {
		c.extras.sent.add(p.message, sentHistory)
	}
	return c.countSent(c.raw.WriteShared(frame))
}
