package websocket

import "encoding/binary"

// A textState is a position in UTF-8 text, which may be inside a character, so that
// text can be checked piece by piece and refused at its first bad byte.
//
// Each state is also a shift. The row of transitions for a byte holds every state's
// successor at that state's own offset, so a step is one shift and has no branch.
type textState uint8

const (
	textInvalid textState = stateBits * iota // zero, and so wherever a row says nothing
	textBetween                              // characters
	textNeeds1
	textNeeds2
	textNeeds3
	// These first bytes narrow the range of the second, to rule out overlong forms,
	// surrogates and values past U+10FFFF.
	textAfterE0
	textAfterED
	textAfterF0
	textAfterF4
)

const (
	stateBits = 6
	stateMask = 1<<stateBits - 1
	// textChunk is how many bytes are taken between two looks for plain ASCII.
	textChunk = 64
)

// transitions is the syntax in section 4 of RFC 3629.
var transitions = func() (rows [256]uint64) {
	for _, rule := range []struct {
		from      textState
		low, high int
		to        textState
	}{
		{textBetween, 0x00, 0x7f, textBetween},
		{textBetween, 0xc2, 0xdf, textNeeds1},
		{textBetween, 0xe0, 0xe0, textAfterE0},
		{textBetween, 0xe1, 0xec, textNeeds2},
		{textBetween, 0xed, 0xed, textAfterED},
		{textBetween, 0xee, 0xef, textNeeds2},
		{textBetween, 0xf0, 0xf0, textAfterF0},
		{textBetween, 0xf1, 0xf3, textNeeds3},
		{textBetween, 0xf4, 0xf4, textAfterF4},
		{textNeeds1, 0x80, 0xbf, textBetween},
		{textNeeds2, 0x80, 0xbf, textNeeds1},
		{textNeeds3, 0x80, 0xbf, textNeeds2},
		{textAfterE0, 0xa0, 0xbf, textNeeds1},
		{textAfterED, 0x80, 0x9f, textNeeds1},
		{textAfterF0, 0x90, 0xbf, textNeeds2},
		{textAfterF4, 0x80, 0x8f, textNeeds2},
	} {
		for b := rule.low; b <= rule.high; b++ {
			rows[b] |= uint64(rule.to) << rule.from
		}
	}
	return rows
}()

func validText(p []byte) bool { return textBetween.after(p) == textBetween }

// after returns the state that p leads to.
func (s textState) after(p []byte) textState {
	state := uint64(s) // only its low bits count
	for {
		if textState(state&stateMask) == textBetween {
			p = skipASCII(p)
		}
		if len(p) < textChunk {
			break
		}
		for i := 0; i < textChunk; i += 4 {
			q := p[i : i+4 : i+4]
			state = step(step(step(step(state, q[0]), q[1]), q[2]), q[3])
		}
		p = p[textChunk:]
	}
	for _, b := range p {
		state = step(state, b)
	}
	return textState(state & stateMask)
}

func step(state uint64, b byte) uint64 { return transitions[b] >> (state & stateMask) }

// skipASCII drops whole chunks of ASCII from the front of p, and then whole words.
func skipASCII(p []byte) []byte {
	const highBits = 0x8080808080808080
	le, at := binary.LittleEndian, 0
	for ; at+textChunk <= len(p); at += textChunk {
		q := (*[textChunk]byte)(p[at : at+textChunk])
		front := le.Uint64(q[0:]) | le.Uint64(q[8:]) | le.Uint64(q[16:]) | le.Uint64(q[24:])
		back := le.Uint64(q[32:]) | le.Uint64(q[40:]) | le.Uint64(q[48:]) | le.Uint64(q[56:])
		if (front|back)&highBits != 0 {
			break
		}
	}
	for at+8 <= len(p) && le.Uint64(p[at:])&highBits == 0 {
		at += 8
	}
	return p[at:]
}
