package codec_test

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/codec"
)

// decodeAll feeds a stream in pieces whose sizes, less one, cycle through steps. With
// no steps it arrives whole.
func decodeAll(d codec.Decoder, stream, steps []byte) (frames []string, err error) {
	for start, end, searched, turn := 0, 0, 0, 0; end < len(stream); turn++ {
		if len(steps) == 0 {
			end = len(stream)
		} else {
			end = min(end+1+int(steps[turn%len(steps)]), len(stream))
		}
		for {
			frame, size, err := d.Decode(stream[start:end], searched)
			if err != nil {
				return frames, err
			}
			if size == 0 {
				searched = end - start
				break
			}
			frames, start, searched = append(frames, string(frame)), start+size, 0
		}
	}
	return frames, nil
}

var formats = []struct {
	framing     codec.Framing
	frame, wire string
}{
	{codec.LengthField{}, "abc", "\x00\x00\x00\x03abc"},
	{codec.LengthField{Size: 1}, "", "\x00"},
	{codec.LengthField{Size: 3, LittleEndian: true, MaxFrame: 2}, "ab", "\x02\x00\x00ab"},
	{codec.LengthField{Size: 8, MaxFrame: math.MaxInt}, "a", "\x00\x00\x00\x00\x00\x00\x00\x01a"},
	{codec.LengthField{Size: 2, Adjust: -2}, "ab", "\x00\x04ab"},
	{codec.LengthField{Size: 1, Adjust: 2, MaxFrame: 9}, "abc", "\x01abc"},
	{codec.LengthField{Size: 2, Offset: 1, Adjust: -2, MaxFrame: 5}, "Q\x00\x04ab", "Q\x00\x04ab"},
	{codec.Varint{MaxFrame: 300}, strings.Repeat("x", 300), "\xac\x02" + strings.Repeat("x", 300)},
	{codec.Fixed{Size: 3}, "abc", "abc"},
	{codec.Delimiter{Bytes: []byte{0}, MaxFrame: math.MaxInt}, "ab", "ab\x00"},
	{codec.Delimiter{Bytes: []byte("aab"), MaxFrame: 4}, "abaa", "abaaaab"},
	{codec.Delimiter{Bytes: []byte("aba"), MaxFrame: 8}, "ba", "baaba"},
	{codec.Line{MaxFrame: 3}, "a\rb", "a\rb\n"},
	{codec.Line{CRLF: true, MaxFrame: 3}, "ab\r", "ab\r\r\n"},
}

func TestWireFormats(t *testing.T) {
	for _, c := range formats {
		t.Run(fmt.Sprintf("%T%v", c.framing, c.framing), func(t *testing.T) {
			wire, err := codec.Append([]byte(c.wire), c.framing, []byte(c.frame))
			require.NoError(t, err)
			require.Equal(t, c.wire+c.wire, string(wire))
			for _, steps := range [][]byte{nil, {0}} {
				frames, err := decodeAll(c.framing, wire, steps)
				require.NoError(t, err)
				assert.Equal(t, []string{c.frame, c.frame}, frames)
			}

			frame, _, _ := c.framing.Decode(wire, 0)
			assert.Equal(t, len(frame), cap(frame), "appending to it would overwrite the stream")
			room := make([]byte, 0, len(wire))
			assert.Zero(t, testing.AllocsPerRun(10, func() {
				frame, _, _ := c.framing.Decode(wire, 0)
				_, _ = codec.Append(room, c.framing, frame)
			}))
		})
	}
}

func TestEncodingFillsInTheField(t *testing.T) {
	wire, err := codec.Append(nil, codec.LengthField{Size: 2, Offset: 1}, []byte("Q??ab"))
	require.NoError(t, err)
	assert.Equal(t, "Q\x00\x02ab", string(wire))
}

// Each stream ends at the first byte that shows it to be bad.
func TestBadStreamsFailAtOnce(t *testing.T) {
	for _, c := range []struct {
		framing codec.Framing
		wire    string
		err     error
	}{
		{codec.LengthField{}, "\x00\x10\x00\x01", codec.ErrTooLarge},
		{codec.LengthField{Size: 8, Adjust: 2, MaxFrame: math.MaxInt}, strings.Repeat("\xff", 8), codec.ErrTooLarge},
		{codec.LengthField{Size: 1, Offset: 1, MaxFrame: 4}, "Q\x03", codec.ErrTooLarge},
		{codec.LengthField{Size: 2, Adjust: -2}, "\x00\x01", codec.ErrMalformed},
		{codec.Varint{MaxFrame: 299}, "\xac\x02", codec.ErrTooLarge},
		{codec.Varint{}, strings.Repeat("\x80", 10), codec.ErrMalformed},
		{codec.Varint{}, strings.Repeat("\x80", 9) + "\x02", codec.ErrMalformed},
		{codec.Delimiter{Bytes: []byte("--"), MaxFrame: 2}, "ab-c", codec.ErrTooLarge},
		{codec.Line{MaxFrame: 2}, "abc", codec.ErrTooLarge},
		{codec.Line{MaxFrame: 2}, "ab\r\r", codec.ErrTooLarge},
	} {
		_, err := decodeAll(c.framing, []byte(c.wire[:len(c.wire)-1]), nil)
		assert.NoError(t, err, "%+v", c)
		_, err = decodeAll(c.framing, []byte(c.wire), nil)
		assert.ErrorIs(t, err, c.err, "%+v", c)
	}
}

func TestEncodersRefuseWhatWouldNotDecode(t *testing.T) {
	for _, c := range []struct {
		framing codec.Framing
		frame   string
		err     error
	}{
		{codec.LengthField{MaxFrame: 1}, "ab", codec.ErrTooLarge},
		{codec.LengthField{Size: 1}, strings.Repeat("x", 256), codec.ErrTooLarge},
		{codec.LengthField{Offset: 1}, "Q", codec.ErrMalformed},
		{codec.LengthField{Adjust: 2}, "a", codec.ErrMalformed},
		{codec.Varint{MaxFrame: 1}, "ab", codec.ErrTooLarge},
		{codec.Fixed{Size: 3}, "ab", codec.ErrMalformed},
		{codec.Delimiter{Bytes: []byte("--")}, "a--b", codec.ErrMalformed},
		{codec.Delimiter{Bytes: []byte("--")}, "a-", codec.ErrMalformed},
		{codec.Line{}, "a\nb", codec.ErrMalformed},
		{codec.Line{}, "a\r", codec.ErrMalformed},
		{codec.Line{MaxFrame: 1}, "ab", codec.ErrTooLarge},
	} {
		wire, err := codec.Append([]byte("kept"), c.framing, []byte(c.frame))
		assert.ErrorIs(t, err, c.err, "%+v", c)
		assert.Equal(t, "kept", string(wire))
	}
}

func TestImpossibleFramingsFailEarly(t *testing.T) {
	for _, framing := range []codec.Framing{
		codec.LengthField{Size: 9}, codec.LengthField{Offset: -1}, codec.LengthField{Adjust: math.MinInt},
		codec.LengthField{MaxFrame: -1}, codec.Varint{MaxFrame: -1}, codec.Line{MaxFrame: -1}, codec.Delimiter{}, codec.Fixed{},
	} {
		assert.Panics(t, func() { codec.NewHandler(framing, codec.HandlerFunc(nil)) }, "%#v", framing)
		_, err := codec.Append(nil, framing, nil)
		assert.Error(t, err, "%#v", framing)
	}
}

func TestSearchSkipsWhatWasSearched(t *testing.T) {
	frame, _, err := codec.Line{}.Decode([]byte("\nab\n"), 2)
	require.NoError(t, err)
	assert.Equal(t, "\nab", string(frame))
}

func FuzzAnySplitGivesTheSameFrames(f *testing.F) {
	for i, c := range formats {
		f.Add(uint8(i), []byte(c.wire+c.wire+"\xff\r\n"), []byte{0, 2})
	}
	f.Fuzz(func(t *testing.T, format uint8, stream, steps []byte) {
		framing := formats[int(format)%len(formats)].framing
		whole, wholeErr := decodeAll(framing, stream, nil)
		split, splitErr := decodeAll(framing, stream, steps)
		require.Equal(t, whole, split)
		require.Equal(t, wholeErr, splitErr)
	})
}

func FuzzWhatIsEncodedDecodes(f *testing.F) {
	for i, c := range formats {
		f.Add(uint8(i), []byte(c.frame))
	}
	f.Fuzz(func(t *testing.T, format uint8, frame []byte) {
		framing := formats[int(format)%len(formats)].framing
		wire, err := codec.Append(nil, framing, frame)
		if err != nil {
			return
		}
		if field, ok := framing.(codec.LengthField); ok && field.Offset > 0 {
			frame = wire // with its field filled in
		}
		frames, err := decodeAll(framing, bytes.Repeat(wire, 2), nil)
		require.NoError(t, err)
		require.Equal(t, []string{string(frame), string(frame)}, frames)
	})
}
