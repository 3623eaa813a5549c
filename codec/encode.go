package codec

import (
	"encoding/binary"

	"github.com/fairloop/fairloop/transport"
)

// A field is the length that goes into a frame. It is small enough to stay in
// registers.
type field struct {
	bytes    uint64 // as on the wire, the first one lowest
	size, at int
}

// rest returns what follows the field. One that is not at the front replaces bytes
// of the frame.
func (f field) rest(frame []byte) []byte {
	if f.at == 0 {
		return frame
	}
	return frame[f.at+f.size:]
}

// Write sends one frame, which no other write can split. A frame that f cannot
// carry is refused whole, and the connection stays open. It is goroutine-safe.
func Write[F Framing](c *transport.Conn, f F, frame []byte) error {
	length, trailer, err := f.wrap(frame)
	if err == nil {
		var wire [8]byte
		binary.LittleEndian.PutUint64(wire[:], length.bytes)
		_, err = c.Writev(frame[:length.at], wire[:length.size], length.rest(frame), trailer)
	}
	return err
}

// TryWrite is Write, but returns transport.ErrBackpressure and sends nothing while the
// connection is not writable. It is goroutine-safe.
func TryWrite[F Framing](c *transport.Conn, f F, frame []byte) error {
	length, trailer, err := f.wrap(frame)
	if err != nil {
		return err
	}
	var wire [8]byte
	binary.LittleEndian.PutUint64(wire[:], length.bytes)
	return c.TryWritev(frame[:length.at], wire[:length.size], length.rest(frame), trailer)
}

// Append adds one encoded frame to dst, which it returns unchanged with an error. It
// is goroutine-safe.
func Append[F Framing](dst []byte, f F, frame []byte) ([]byte, error) {
	length, trailer, err := f.wrap(frame)
	if err != nil {
		return dst, err
	}
	var wire [8]byte
	binary.LittleEndian.PutUint64(wire[:], length.bytes)
	dst = append(append(dst, frame[:length.at]...), wire[:length.size]...)
	return append(append(dst, length.rest(frame)...), trailer...), nil
}

func checkSize(frame []byte, maxFrame int) error {
	switch limit := frameLimit(maxFrame); {
	case limit < 0:
		return negativeLimit(limit)
	case len(frame) > limit:
		return tooLarge(limit)
	default:
		return nil
	}
}
