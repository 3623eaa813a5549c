package codec

import (
	"encoding/binary"

	"github.com/fairloop/fairloop/transport"
)

// An envelope is an encoded frame: frame[:fieldAt], the length field,
// frame[bodyAt:] and the trailer. As a value, it keeps the field off the heap.
type envelope struct {
	field           [binary.MaxVarintLen64]byte
	fieldSize       int
	fieldAt, bodyAt int
	trailer         []byte
}

// Write sends one frame, which no other write can split. A frame that f cannot
// carry is refused whole, and the connection stays open. It is goroutine-safe.
func Write[F Framing](c *transport.Conn, f F, frame []byte) error {
	e, err := f.wrap(frame)
	if err == nil {
		_, err = c.Writev(frame[:e.fieldAt], e.field[:e.fieldSize], frame[e.bodyAt:], e.trailer)
	}
	return err
}

// Append adds one encoded frame to dst, which it returns unchanged with an error. It
// is goroutine-safe.
func Append[F Framing](dst []byte, f F, frame []byte) ([]byte, error) {
	e, err := f.wrap(frame)
	if err != nil {
		return dst, err
	}
	dst = append(append(dst, frame[:e.fieldAt]...), e.field[:e.fieldSize]...)
	return append(append(dst, frame[e.bodyAt:]...), e.trailer...), nil
}

func checkSize(frame []byte, maxFrame int) error {
	limit, err := frameLimit(maxFrame)
	if err == nil && len(frame) > limit {
		return tooLarge(limit)
	}
	return err
}
