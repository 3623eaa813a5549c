package websocket

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"

	"github.com/fairloop/fairloop/internal/buffer"
)

const (
	minWindowBits = 8
	maxWindowBits = 15

	// Shorter messages gain too little, by themselves or with a history to refer to.
	deflateAloneFrom    = 128
	deflateInStreamFrom = 16
	// A deflater is too large to keep for each connection, so a shared one reads the
	// history again for every message. A short history keeps that quick.
	sentHistory     = 8 << 10
	receivedHistory = 1 << maxWindowBits

	// flushMarker ends every flush, and is left off on the wire. finalBlock then lets
	// an inflater tell a whole message from one that was cut off.
	flushMarker = "\x00\x00\xff\xff"
	finalBlock  = "\x01\x00\x00\xff\xff"
)

// A history is the end of the messages so far, under context takeover.
type history []byte

// add keeps at least the last size bytes, and at most a quarter more.
func (h *history) add(p []byte, size int) {
	p = lastBytes(p, size)
	if kept := *h; len(kept)+len(p) > cap(kept) {
		kept = lastBytes(kept, size-len(p))
		if room := min(2*(len(kept)+len(p)), size+size/4); room > cap(*h) {
			*h = make(history, 0, room)
		}
		*h = append((*h)[:0], kept...)
	}
	*h = append(*h, p...)
}

func lastBytes(p []byte, n int) []byte { return p[max(len(p)-n, 0):] }

// A deflater compresses into pooled memory.
type deflater struct {
	writer *flate.Writer
	out    *buffer.Block
}

var deflaters [maxWindowBits + 1]sync.Pool

func (d *deflater) Write(p []byte) (int, error) {
	if size := len(d.out.Bytes) + len(p); size > cap(d.out.Bytes) {
		d.out = regrow(d.out, size)
	}
	d.out.Bytes = append(d.out.Bytes, p...)
	return len(p), nil
}

// deflate returns the compressed message for the caller to release.
func deflate(message []byte, windowBits uint8, earlier history) *buffer.Block {
	d, pooled := deflaters[windowBits].Get().(*deflater)
	if !pooled {
		// Only a level or a window out of range is an error.
		if d = new(deflater); windowBits == maxWindowBits {
			d.writer, _ = flate.NewWriter(d, flate.BestSpeed)
		} else {
			d.writer, _ = flate.NewWriterWindow(d, 1<<windowBits)
		}
	}
	d.out = buffer.Get(len(message) / 4)
	d.writer.ResetDict(d, lastBytes(earlier, min(sentHistory, 1<<windowBits)))
	_, _ = d.writer.Write(message) // these only pass on the errors of d, which has none
	_ = d.writer.Flush()
	out := d.out
	d.out = nil
	deflaters[windowBits].Put(d)
	out.Bytes = out.Bytes[:len(out.Bytes)-len(flushMarker)]
	return out
}

type inflater struct {
	source bytes.Reader
	reader io.Reader
	extra  [1]byte
}

var inflaters = sync.Pool{New: func() any {
	i := new(inflater)
	i.reader = flate.NewReader(&i.source)
	return i
}}

// inflate replaces the decoder's message, which is whole and compressed, with its
// contents. It stops as soon as those pass the limit.
func (d *decoder) inflate(limit int, earlier history) ([]byte, *CloseError) {
	p, i := d.partial, inflaters.Get().(*inflater)
	p.append([]byte(flushMarker + finalBlock))
	compressed := p.block
	p.block = buffer.Get(min(2*len(compressed.Bytes), limit))
	i.source.Reset(compressed.Bytes)
	violation := i.readInto(p, limit, earlier)
	i.source.Reset(nil)
	inflaters.Put(i)
	compressed.Release()
	if violation == nil && p.isText && !validText(p.block.Bytes) {
		violation = invalidText()
	}
	return p.block.Bytes, violation
}

func (i *inflater) readInto(p *partial, limit int, earlier history) *CloseError {
	err := i.reader.(flate.Resetter).Reset(&i.source, lastBytes(earlier, receivedHistory))
	for n := 0; err == nil; {
		out := p.block.Bytes
		if room := out[len(out):min(cap(out), limit)]; len(room) > 0 {
			n, err = i.reader.Read(room)
			p.block.Bytes = out[:len(out)+n]
			continue
		}
		// A message that just fills its block must not take a larger one.
		if n, err = i.reader.Read(i.extra[:]); len(out)+n > limit {
			return tooLarge(limit)
		}
		p.append(i.extra[:n])
	}
	// A sender may end with a final block of its own, and one byte after it.
	if !errors.Is(err, io.EOF) || i.source.Len() > 1+len(flushMarker+finalBlock) {
		return &CloseError{InvalidData, "compressed data is corrupt", ErrProtocol}
	}
	return nil
}
