package codec

import (
	"bytes"
	"errors"
	"fmt"
)

var (
	crlf = []byte("\r\n")
	cr   = crlf[:1]
	lf   = crlf[1:]

	errNoDelimiter = errors.New("codec: the delimiter is empty")
	errEndsEarly   = fmt.Errorf("%w: its own bytes would be taken for its end", ErrMalformed)
)

// Delimiter frames end with a sequence of bytes, which is not part of the frame.
type Delimiter struct {
	// Bytes must not be empty.
	Bytes []byte
	// MaxFrame bounds the frame. The default is [DefaultMaxFrame].
	MaxFrame int
}

// Decode implements [Decoder]. It is goroutine-safe.
func (f Delimiter) Decode(data []byte, searched int) (frame []byte, size int, err error) {
	if len(f.Bytes) == 0 {
		return nil, 0, errNoDelimiter
	}
	return search(data, searched, f.Bytes, nil, f.MaxFrame)
}

func (f Delimiter) wrap(frame []byte) (field, []byte, error) {
	if len(f.Bytes) == 0 {
		return field{}, f.Bytes, errNoDelimiter
	}
	if bytes.Contains(frame, f.Bytes) {
		return field{}, f.Bytes, errEndsEarly
	}
	// A match can also begin in the frame and end in the trailer, as in "a-" + "--".
	for n := 1; n < len(f.Bytes); n++ {
		if bytes.HasSuffix(frame, f.Bytes[:n]) && bytes.HasPrefix(f.Bytes, f.Bytes[n:]) {
			return field{}, f.Bytes, errEndsEarly
		}
	}
	return field{}, f.Bytes, checkSize(frame, f.MaxFrame)
}

// Line frames end with LF or CRLF, which is not part of the frame.
type Line struct {
	// CRLF makes encoding end lines with CRLF instead of LF. Decoding takes both.
	CRLF bool
	// MaxFrame bounds the frame. The default is [DefaultMaxFrame].
	MaxFrame int
}

// Decode implements [Decoder]. It is goroutine-safe.
func (f Line) Decode(data []byte, searched int) (frame []byte, size int, err error) {
	return search(data, searched, lf, cr, f.MaxFrame)
}

func (f Line) wrap(frame []byte) (field, []byte, error) {
	trailer := lf
	if f.CRLF {
		trailer = crlf
	}
	if bytes.Contains(frame, lf) || !f.CRLF && bytes.HasSuffix(frame, cr) {
		return field{}, trailer, errEndsEarly
	}
	return field{}, trailer, checkSize(frame, f.MaxFrame)
}

// search finds a frame that ends with delimiter, or with optional and delimiter.
func search(data []byte, searched int, delimiter, optional []byte, maxFrame int) (frame []byte, size int, err error) {
	limit := frameLimit(maxFrame)
	if limit < 0 {
		return nil, 0, negativeLimit(limit)
	}
	window := data[:min(len(data), limit+len(optional)+len(delimiter))]
	// The earlier search may have stopped inside a delimiter.
	from := max(min(searched, len(window))-len(delimiter)+1, 0)
	if i := bytes.Index(window[from:], delimiter); i >= 0 {
		frame, size = bytes.TrimSuffix(window[:from+i], optional), from+i+len(delimiter)
		if len(frame) > limit {
			return nil, 0, tooLarge(limit)
		}
		return frame[:len(frame):len(frame)], size, nil
	}
	if len(data) > limit && !mayEnd(data[limit:], delimiter, optional) {
		return nil, 0, tooLarge(limit)
	}
	return nil, 0, nil
}

// mayEnd reports whether the bytes past the limit can still be part of an ending.
func mayEnd(excess, delimiter, optional []byte) bool {
	return len(excess) < len(delimiter) || bytes.Equal(excess, optional)
}
