package codec

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// LengthField frames begin with their length as an unsigned integer. The zero value
// is four big-endian bytes that count the payload, and the frame is that payload.
type LengthField struct {
	// Size is the width of the field, 1 to 8 bytes. The default is 4.
	Size         int
	LittleEndian bool
	// Offset is the number of bytes before the field. If there are any, the frame is
	// the whole message with its header, and encoding fills in the field.
	Offset int
	// Adjust is added to the field to give the number of bytes that follow it. For a
	// length that counts itself it is -Size.
	Adjust int
	// MaxFrame bounds the frame. The default is [DefaultMaxFrame].
	MaxFrame int
}

// complete fills in the defaults, and reports whether the fields are possible. It
// runs for each frame, so it is kept small enough to be inlined.
func (f *LengthField) complete() bool {
	if f.Size == 0 {
		f.Size = 4
	}
	f.MaxFrame = frameLimit(f.MaxFrame)
	return uint(f.Size) <= 8 && uint(f.Offset) <= ceiling && uint(f.Adjust+ceiling) <= 2*ceiling && f.MaxFrame > 0
}

// impossible says why complete has failed.
func (f *LengthField) impossible() error {
	if f.MaxFrame < 0 {
		return negativeLimit(f.MaxFrame)
	}
	return fmt.Errorf("codec: a length field cannot have size %d, offset %d and adjustment %d", f.Size, f.Offset, f.Adjust)
}

// keptHeader returns how many bytes of a frame are header.
func (f *LengthField) keptHeader() int {
	if f.Offset == 0 {
		return 0
	}
	return f.Offset + f.Size
}

// firstBytes returns the first n bytes of data, up to eight, the first one lowest.
func firstBytes(data []byte, n int) uint64 {
	if len(data) < 8 {
		var padded [8]byte
		copy(padded[:], data)
		data = padded[:]
	}
	return binary.LittleEndian.Uint64(data) & (1<<(8*n) - 1)
}

// ordered turns a length into its bytes on the wire, the first one lowest, or back.
func (f *LengthField) ordered(n uint64) uint64 {
	if f.LittleEndian {
		return n
	}
	return bits.ReverseBytes64(n) >> (64 - 8*f.Size)
}

// Decode implements [Decoder]. It is goroutine-safe.
func (f LengthField) Decode(data []byte, _ int) (frame []byte, size int, err error) {
	if !f.complete() {
		return nil, 0, f.impossible()
	}
	header := f.Offset + f.Size
	if len(data) < header {
		return nil, 0, nil
	}
	length := f.ordered(firstBytes(data[f.Offset:], f.Size))
	switch body := int(length) + f.Adjust; {
	case length > 2*ceiling || body > f.MaxFrame-f.keptHeader():
		return nil, 0, tooLarge(f.MaxFrame)
	case body < 0:
		return nil, 0, fmt.Errorf("%w: its length is %d, and the least is %d", ErrMalformed, length, -f.Adjust)
	default:
		return cut(data, header-f.keptHeader(), header+body)
	}
}

func (f LengthField) wrap(frame []byte) (_ field, _ []byte, err error) {
	possible := f.complete()
	length := len(frame) - f.keptHeader() - f.Adjust
	switch {
	case !possible:
		err = f.impossible()
	case len(frame) > f.MaxFrame:
		err = tooLarge(f.MaxFrame)
	case len(frame) < f.keptHeader() || length < 0:
		err = fmt.Errorf("%w: %d bytes are less than its header", ErrMalformed, len(frame))
	case length>>(8*f.Size) != 0:
		err = fmt.Errorf("%w: %d does not fit a %d-byte length field", ErrTooLarge, length, f.Size)
	default:
		return field{f.ordered(uint64(length)), f.Size, f.Offset}, nil, nil
	}
	return field{}, nil, err
}

// Varint frames begin with their payload's length as a base-128 varint, as
// delimited Protocol Buffers do. The frame is the payload.
type Varint struct {
	// MaxFrame bounds the frame. The default is [DefaultMaxFrame].
	MaxFrame int
}

// Decode implements [Decoder]. It is goroutine-safe.
func (f Varint) Decode(data []byte, _ int) (frame []byte, size int, err error) {
	limit := frameLimit(f.MaxFrame)
	if limit < 0 {
		return nil, 0, negativeLimit(limit)
	}
	switch length, header := binary.Uvarint(data); {
	case header < 0, header == 0 && len(data) >= binary.MaxVarintLen64:
		return nil, 0, fmt.Errorf("%w: its length has more than 64 bits", ErrMalformed)
	case header == 0:
		return nil, 0, nil
	case length > uint64(limit):
		return nil, 0, tooLarge(limit)
	default:
		return cut(data, header, header+int(length))
	}
}

func (f Varint) wrap(frame []byte) (field, []byte, error) {
	var wire [binary.MaxVarintLen64]byte
	size := binary.PutUvarint(wire[:], uint64(len(frame))) // eight bytes hold any length that fits in memory
	return field{bytes: binary.LittleEndian.Uint64(wire[:]), size: size}, nil, checkSize(frame, f.MaxFrame)
}

// Fixed frames all have one size, and nothing between them.
type Fixed struct {
	// Size must be positive.
	Size int
}

func (f Fixed) check() error {
	if f.Size < 1 {
		return fmt.Errorf("codec: a fixed frame cannot have %d bytes", f.Size)
	}
	return nil
}

// Decode implements [Decoder]. It is goroutine-safe.
func (f Fixed) Decode(data []byte, _ int) (frame []byte, size int, err error) {
	if err := f.check(); err != nil {
		return nil, 0, err
	}
	return cut(data, 0, f.Size)
}

func (f Fixed) wrap(frame []byte) (_ field, _ []byte, err error) {
	if err = f.check(); err == nil && len(frame) != f.Size {
		err = fmt.Errorf("%w: it has %d bytes instead of %d", ErrMalformed, len(frame), f.Size)
	}
	return field{}, nil, err
}
