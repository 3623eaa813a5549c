// Package codec cuts a stream into frames, and wraps frames for sending.
//
// A [Framing] is a small value without state: [LengthField], [Varint], [Delimiter],
// [Line] or [Fixed]. [NewHandler] turns one into a transport.Handler, and [Write] and
// [Append] encode with it. Neither direction allocates, and a decoded frame is a
// part of the input, not a copy.
package codec

import (
	"errors"
	"fmt"
	"io"
	"math"
)

// DefaultMaxFrame is the size limit of a framing whose MaxFrame is zero.
const DefaultMaxFrame = 1 << 20

// ceiling bounds the sizes in a framing, so that their sums cannot overflow.
const ceiling = math.MaxInt / 4

// Errors about a frame wrap one of these.
var (
	// ErrTooLarge means that a frame is over its framing's limit.
	ErrTooLarge = errors.New("codec: frame is too large")
	// ErrMalformed means that bytes are not a frame, or cannot be sent as one.
	ErrMalformed = errors.New("codec: malformed frame")
	// ErrIncomplete means that the peer's EOF came in the middle of a frame.
	ErrIncomplete = fmt.Errorf("codec: stream ended inside a frame: %w", io.ErrUnexpectedEOF)
)

// A Decoder finds frames in a stream.
type Decoder interface {
	// Decode returns the frame at the start of data, and the number of bytes that it
	// takes up there, which is zero if it has not all arrived. After an error the
	// stream is of no further use.
	//
	// Searched is len(data) of an earlier call that found this frame incomplete, or
	// zero. It spares a search for the frame's end from starting over.
	Decode(data []byte, searched int) (frame []byte, size int, err error)
}

// A Framing is one of this package's formats, which can also encode.
type Framing interface {
	Decoder
	wrap(frame []byte) (length field, trailer []byte, err error)
}

// frameLimit returns the limit that a MaxFrame stands for. A negative one stays so.
func frameLimit(maxFrame int) int {
	if maxFrame == 0 {
		return DefaultMaxFrame
	}
	return min(maxFrame, ceiling)
}

func negativeLimit(limit int) error { return fmt.Errorf("codec: MaxFrame is negative (%d)", limit) }

func tooLarge(limit int) error { return fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, limit) }

// cut returns the frame that takes up data[start:end], once that has arrived. It has
// no spare capacity, so that appending to it cannot overwrite the next.
func cut(data []byte, start, end int) (frame []byte, size int, err error) {
	if len(data) < end {
		return nil, 0, nil
	}
	return data[start:end:end], end, nil
}
