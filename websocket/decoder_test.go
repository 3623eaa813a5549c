package websocket

import (
	"bytes"
	"compress/flate"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gobwas/ws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fairloop/fairloop/internal/property"
)

// decodeAll feeds a stream to a decoder in pieces of the given sizes, over and over,
// and describes what came out.
func decodeAll(t require.TestingT, stream []byte, r rules, sizes []int) (seen []string) {
	var (
		d    decoder
		kept []byte
	)
	defer d.release()
	for i := 0; len(stream) > 0; i++ {
		size := min(sizes[i%len(sizes)], len(stream))
		kept, stream = append(kept, stream[:size]...), stream[size:]
		for len(kept) > 0 {
			consumed, got, payload, violation := d.decode(kept, r)
			if got == gotDeflatedText || got == gotDeflatedBinary {
				got += gotText
				got -= gotDeflatedText
				payload, violation = d.inflate(r.maxMessage, nil)
			}
			if violation != nil {
				return append(seen, fmt.Sprint("violation ", violation.Code))
			}
			require.LessOrEqual(t, d.held(), 4*r.maxMessage+512)
			if got != gotNothing && got != gotEmptyFragment {
				seen = append(seen, describe(got, payload))
			}
			if got == gotText || got == gotBinary {
				d.release()
			}
			if kept = kept[consumed:]; consumed == 0 {
				break
			}
		}
	}
	return seen
}

func describe(got event, payload []byte) string { return fmt.Sprintf("%d %x", got, payload) }

func standardDeflate(t require.TestingT, message []byte, level int) []byte {
	var out bytes.Buffer
	w, err := flate.NewWriter(&out, level)
	require.NoError(t, err)
	_, err = w.Write(message)
	require.NoError(t, err)
	require.NoError(t, w.Flush())
	return bytes.TrimSuffix(out.Bytes(), []byte(flushMarker))
}

func TestAnySplitOfAStreamGivesTheSameMessages(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		r := rules{maxMessage: 1 << 20, masked: rapid.Bool().Draw(t, "masked"), compression: true}
		var (
			stream []byte
			want   []string
		)
		add := func(f ws.Frame) {
			if r.masked {
				f = ws.MaskFrameWith(f, [4]byte(rapid.SliceOfN(rapid.Byte(), 4, 4).Draw(t, "mask")))
			}
			stream = append(stream, ws.MustCompileFrame(f)...)
		}
		for range rapid.IntRange(1, 5).Draw(t, "messages") {
			op, got, message := ws.OpBinary, gotBinary, rapid.SliceOfN(rapid.Byte(), 0, 200).Draw(t, "bytes")
			if rapid.Bool().Draw(t, "text") {
				op, got, message = ws.OpText, gotText, []byte(rapid.StringN(0, 100, 200).Draw(t, "string"))
			}
			message = bytes.Repeat(message, rapid.SampledFrom([]int{1, 1, 1, 7, 400}).Draw(t, "repeats"))
			rest, deflated := message, rapid.Bool().Draw(t, "deflated")
			if deflated {
				rest = standardDeflate(t, message, flate.HuffmanOnly)
			}
			for range rapid.IntRange(0, 3).Draw(t, "cuts") {
				cut := rapid.IntRange(0, len(rest)).Draw(t, "cut")
				f := ws.NewFrame(op, false, rest[:cut])
				f.Header.Rsv = ws.Rsv(deflated, false, false)
				add(f)
				if op, rest, deflated = ws.OpContinuation, rest[cut:], false; rapid.Bool().Draw(t, "ping") {
					payload := rapid.SliceOfN(rapid.Byte(), 0, maxControl).Draw(t, "payload")
					add(ws.NewPingFrame(payload))
					want = append(want, describe(gotPing, payload))
				}
			}
			f := ws.NewFrame(op, true, rest)
			f.Header.Rsv = ws.Rsv(deflated, false, false)
			add(f)
			want = append(want, describe(got, message))
		}
		assert.Equal(t, want, decodeAll(t, stream, r, []int{len(stream)}))
		assert.Equal(t, want, decodeAll(t, stream, r, rapid.SliceOfN(rapid.IntRange(1, 300), 1, 8).Draw(t, "sizes")))
	})
}

func FuzzDecoder(f *testing.F) {
	for _, seed := range []string{
		"\x81\x05Hello", "\x01\x03Hel\x89\x00\x80\x02lo", "\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58",
		"\xc1\x07\xf2\x48\xcd\xc9\xc9\x07\x00", "\x82\x7e\x00\x02ab", "\x82\x7f\x00\x00\x00\x00\x00\x00\x00\x01a", "\x88\x02\x03\xe8",
	} {
		f.Add([]byte(seed), seed[1]&maskedBit != 0, uint8(0))
	}
	f.Fuzz(func(t *testing.T, stream []byte, masked bool, size uint8) {
		r := rules{maxMessage: 300, masked: masked, compression: true}
		assert.Equal(t, decodeAll(t, stream, r, []int{len(stream)}), decodeAll(t, stream, r, []int{int(size) + 1}))
	})
}

// The examples are those in section 7.2.3 of RFC 7692.
func TestInflatesEveryFormOfHello(t *testing.T) {
	for _, stream := range []string{
		"\xc1\x07\xf2\x48\xcd\xc9\xc9\x07\x00",
		"\x41\x03\xf2\x48\xcd\x80\x04\xc9\xc9\x07\x00",
		"\xc1\x0b\x00\x05\x00\xfa\xffHello\x00",
		"\xc1\x08\xf3\x48\xcd\xc9\xc9\x07\x00\x00",
		"\xc1\x0d\xf2\x48\x05\x00\x00\x00\xff\xff\xca\xc9\xc9\x07\x00",
	} {
		assert.Equal(t, []string{describe(gotText, []byte("Hello"))}, decodeAll(t, []byte(stream), rules{maxMessage: 5, compression: true}, []int{3}), "%x", stream)
		assert.Equal(t, []string{"violation 1009"}, decodeAll(t, []byte(stream), rules{maxMessage: 4, compression: true}, []int{3}), "%x", stream)
	}
}

func TestDeflatedStreamIsReadByTheStandardLibrary(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		bits := rapid.SampledFrom([]uint8{8, 11, 15}).Draw(t, "bits")
		words := rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 1, 40), 1, 9).Draw(t, "words")
		var (
			sent history
			all  []byte
		)
		for range 6 {
			message := bytes.Repeat(rapid.SampledFrom(words).Draw(t, "word"), rapid.IntRange(1, 500).Draw(t, "repeats"))
			block := deflate(message, bits, sent)
			source := bytes.NewReader(slices.Concat(block.Bytes, []byte(flushMarker+finalBlock)))
			block.Release()
			// With no more history than the window, a reference past it fails.
			got, err := io.ReadAll(flate.NewReaderDict(source, lastBytes(all, 1<<bits)))
			require.NoError(t, err)
			require.Equal(t, message, got)
			sent.add(message, sentHistory)
			all = append(all, message...)
			require.Equal(t, lastBytes(all, sentHistory), lastBytes(sent, sentHistory))
			require.LessOrEqual(t, cap(sent), sentHistory+sentHistory/4)
		}
	})
}

func TestTextCheckAgreesWithTheStandardLibrary(t *testing.T) {
	edges := []byte{0, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0, 0xc2, 0xe0, 0xff}
	for first := range 256 {
		for _, second := range edges {
			for _, third := range edges {
				for _, fourth := range edges {
					if p := []byte{byte(first), second, third, fourth}; validText(p) != utf8.Valid(p) {
						t.Fatalf("they differ on %x", p)
					}
				}
			}
		}
	}
}

func TestBadByteIsFoundAnywhereInLongText(t *testing.T) {
	for _, text := range []string{strings.Repeat("a", 300), strings.Repeat("世界 and a run of plain text that is longer than one chunk of the check ", 4)} {
		require.True(t, validText([]byte(text)))
		for at := range len(text) {
			for _, b := range []byte{'a', 0x80, 0xc3} {
				p := []byte(text)
				p[at] = b
				require.Equal(t, utf8.Valid(p), validText(p), "%x at %d", b, at)
			}
		}
	}
}

func FuzzText(f *testing.F) {
	ascii := string(bytes.Repeat([]byte{'a'}, 127))
	for _, seed := range []string{"κόσμε", ascii + "é" + ascii, ascii + "\xc3" + ascii + "a\xa9", ascii + "\xff" + ascii} {
		f.Add([]byte(seed), uint(0))
		f.Add([]byte(seed), uint(128))
	}
	f.Fuzz(func(t *testing.T, p []byte, cut uint) {
		cut %= uint(len(p) + 1)
		assert.Equal(t, utf8.Valid(p), textBetween.after(p[:cut]).after(p[cut:]) == textBetween)
	})
}

func BenchmarkText(b *testing.B) {
	for name, sample := range map[string]string{"ascii": "plain text, 16 B", "mixed": "Grüße 世界 😀 κόσμε, ok"} {
		text := bytes.Repeat([]byte(sample), 16<<10/len(sample))
		for checker, valid := range map[string]func([]byte) bool{"own": validText, "standard": utf8.Valid} {
			b.Run(name+"/"+checker, func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					valid(text)
				}
			})
		}
	}
}
