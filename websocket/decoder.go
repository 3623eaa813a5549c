package websocket

import (
	"math"
	"sync"

	"github.com/gobwas/ws"

	"github.com/fairloop/fairloop/internal/buffer"
)

// rules are what a connection's input must keep to.
type rules struct {
	maxMessage  int
	masked      bool // it comes from a client
	compression bool
}

// An event is what some input amounted to.
type event uint8

const (
	gotNothing event = iota // more is needed
	gotEmptyFragment
	gotText
	gotBinary
	gotDeflatedText
	gotDeflatedBinary
	gotClose
	gotPing
	gotPong
)

var eventOf = [opcodeBits + 1]event{opText: gotText, opBinary: gotBinary, opClose: gotClose, opPing: gotPing, opPong: gotPong}

// A decoder turns a stream into messages and control frames. A message that arrives
// in one piece stays where it is, and between messages the decoder holds nothing.
type decoder struct{ partial *partial }

// A partial is a message that is being put together.
type partial struct {
	block    *buffer.Block // or nil, before the first byte
	frame    header        // the latest
	left     int           // of that frame's payload
	isText   bool
	deflated bool
	complete bool
	text     textState
}

var partials = sync.Pool{New: func() any { return new(partial) }}

// decode consumes at most one frame from data, which it unmasks in place. The
// payload is valid until release, which must follow each message.
func (d *decoder) decode(data []byte, r rules) (consumed int, got event, payload []byte, violation *CloseError) {
	if d.partial != nil && d.partial.left > 0 {
		return d.partial.add(data, r)
	}
	if len(data) < shortestHead {
		return 0, gotNothing, nil, nil
	}
	if reason := d.check(data[0], data[1], r); reason != "" {
		return 0, gotNothing, nil, protocolError(reason)
	}
	var h header
	if !h.parse(data) {
		return 0, gotNothing, nil, nil
	}
	op, rest := h.opcode(), data[h.size:]
	inPlace := h.length <= uint64(len(rest)) && h.final() && !h.compressed() && op != opContinuation
	switch {
	case !inPlace && op.isControl():
		return 0, gotNothing, nil, nil
	case !inPlace:
		return d.beginFrame(&h, rest, r)
	case h.length > uint64(r.maxMessage) && !op.isControl():
		return 0, gotNothing, nil, tooLarge(r.maxMessage)
	}
	if payload = rest[:h.length:h.length]; r.masked {
		ws.Cipher(payload, h.mask, 0)
	}
	if op == opText && !validText(payload) {
		return 0, gotNothing, nil, invalidText()
	}
	return int(h.size) + len(payload), eventOf[op], payload, nil
}

// check returns the rule that a frame's first two bytes break, if any.
func (d *decoder) check(first, second byte, r rules) string {
	op := opcode(first & opcodeBits)
	switch masked := second&maskedBit != 0; {
	case first&reservedBits != 0, first&compressedBit != 0 && (!r.compression || op != opText && op != opBinary):
		return "a reserved bit is set"
	case r.masked && !masked:
		return "a client's frame is not masked"
	case masked && !r.masked:
		return "a server's frame is masked"
	}
	switch op {
	case opText, opBinary:
		if d.partial != nil {
			return "a message began inside another"
		}
	case opContinuation:
		if d.partial == nil {
			return "a fragment continues no message"
		}
	case opClose, opPing, opPong:
		if first&finalBit == 0 || second&lengthBits > maxControl {
			return "a control frame is fragmented or over 125 bytes"
		}
	default:
		return "an opcode is reserved"
	}
	return ""
}

// beginFrame starts on a data frame that cannot be delivered from where it is.
func (d *decoder) beginFrame(h *header, rest []byte, r rules) (int, event, []byte, *CloseError) {
	if d.partial == nil {
		d.partial = partials.Get().(*partial)
		*d.partial = partial{isText: h.opcode() == opText, deflated: h.compressed(), text: textBetween}
	}
	p := d.partial
	switch {
	case h.length > math.MaxInt64:
		return 0, gotNothing, nil, protocolError("a length has its top bit set")
	case h.length > uint64(p.limit(r)-len(p.bytes())):
		return 0, gotNothing, nil, tooLarge(r.maxMessage)
	case h.length == 0 && !h.final():
		return int(h.size), gotEmptyFragment, nil, nil
	}
	p.frame, p.left = *h, int(h.length)
	consumed, got, payload, violation := p.add(rest, r)
	return int(h.size) + consumed, got, payload, violation
}

// limit bounds the message as it is on the wire. Deflating what does not compress
// can add an eighth.
func (p *partial) limit(r rules) int {
	if p.deflated {
		return r.maxMessage + r.maxMessage/8 + 64
	}
	return r.maxMessage
}

func (p *partial) bytes() []byte {
	if p.block == nil {
		return nil
	}
	return p.block.Bytes
}

// add takes as much of data as belongs to the current frame.
func (p *partial) add(data []byte, r rules) (int, event, []byte, *CloseError) {
	if data = data[:min(len(data), p.left)]; r.masked {
		ws.Cipher(data, p.frame.mask, int(p.frame.length)-p.left)
	}
	p.left -= len(data)
	p.complete = p.left == 0 && p.frame.final()
	if p.isText && !p.deflated {
		if p.text = p.text.after(data); p.text == textInvalid || p.complete && p.text != textBetween {
			return 0, gotNothing, nil, invalidText()
		}
	}
	p.append(data)
	if !p.complete {
		return len(data), gotNothing, nil, nil
	}
	got := gotBinary
	switch {
	case p.deflated && p.isText:
		got = gotDeflatedText
	case p.deflated:
		got = gotDeflatedBinary
	case p.isText:
		got = gotText
	}
	return len(data), got, p.bytes(), nil
}

// append makes room for the rest of the frame too, but only in proportion to what
// has come: a header alone must not be able to take memory.
func (p *partial) append(data []byte) {
	const trust = 4
	size := len(p.bytes()) + len(data)
	if size > cap(p.bytes()) {
		p.block = regrow(p.block, size+int(min(int64(p.left), (trust-1)*int64(size))))
	}
	if size > 0 {
		p.block.Bytes = append(p.block.Bytes, data...)
	}
}

// regrow moves the contents of old, which may be nil, to a block with room for size
// bytes. The sizes of blocks double, so the moving stays linear.
func regrow(old *buffer.Block, size int) *buffer.Block {
	block := buffer.Get(size)
	if old != nil {
		block.Bytes = append(block.Bytes, old.Bytes...)
		old.Release()
	}
	return block
}

// held returns the memory that the decoder holds.
func (d *decoder) held() int {
	if d.partial == nil {
		return 0
	}
	return cap(d.partial.bytes())
}

// release drops the message, whether it is whole or not.
func (d *decoder) release() {
	if p := d.partial; p != nil {
		if d.partial = nil; p.block != nil {
			p.block.Release()
			p.block = nil
		}
		partials.Put(p)
	}
}
