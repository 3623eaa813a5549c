package websocket

import (
	"encoding/binary"
	"io"
	"math"
	"unicode/utf8"
)

type opcode uint8

const (
	opContinuation opcode = 0x0
	opText         opcode = 0x1
	opBinary       opcode = 0x2
	opClose        opcode = 0x8
	opPing         opcode = 0x9
	opPong         opcode = 0xa
)

func (op opcode) isControl() bool { return op&0x8 != 0 }

// Bits of a frame's first byte, and of its second.
const (
	finalBit      = 0x80
	compressedBit = 0x40
	reservedBits  = 0x30
	opcodeBits    = 0x0f

	maskedBit  = 0x80
	lengthBits = 0x7f
)

const (
	// Lengths above maxShort follow in two bytes, or in eight.
	maxShort     = 125
	lengthIn2    = 126
	lengthIn8    = 127
	maxHeader    = 14
	maxControl   = maxShort
	maxReason    = maxControl - 2
	maskSize     = 4
	shortestHead = 2
)

// A header is the start of a frame.
type header struct {
	length uint64
	mask   [maskSize]byte
	first  byte
	size   uint8 // of the header itself
}

func (h *header) opcode() opcode   { return opcode(h.first & opcodeBits) }
func (h *header) final() bool      { return h.first&finalBit != 0 }
func (h *header) compressed() bool { return h.first&compressedBit != 0 }

// parse reads a header from data, which has at least two bytes, and reports whether
// all of it was there.
func (h *header) parse(data []byte) bool {
	h.first, h.length, h.size = data[0], uint64(data[1]&lengthBits), shortestHead
	switch h.length {
	case lengthIn2:
		if h.size += 2; len(data) < int(h.size) {
			return false
		}
		h.length = uint64(binary.BigEndian.Uint16(data[shortestHead:]))
	case lengthIn8:
		if h.size += 8; len(data) < int(h.size) {
			return false
		}
		h.length = binary.BigEndian.Uint64(data[shortestHead:])
	}
	if data[1]&maskedBit != 0 {
		if h.size += maskSize; len(data) < int(h.size) {
			return false
		}
		h.mask = [maskSize]byte(data[h.size-maskSize:])
	}
	return true
}

// appendHeader adds the header of an unmasked frame that is a whole message.
func appendHeader(to []byte, first byte, length int) []byte {
	switch first |= finalBit; {
	case length <= maxShort:
		return append(to, first, byte(length))
	case length <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(to, first, lengthIn2), uint16(length))
	default:
		return binary.BigEndian.AppendUint64(append(to, first, lengthIn8), uint64(length))
	}
}

func closePayload(code Code, reason string) []byte {
	if code == NoCode {
		return nil
	}
	return append(binary.BigEndian.AppendUint16(nil, uint16(code)), reason...)
}

// parseClose returns what the peer's Close frame says, or else what is wrong with it.
func parseClose(payload []byte) (said, violation *CloseError) {
	switch len(payload) {
	case 0:
		return &CloseError{Code: NoCode, Err: io.EOF}, nil
	case 1:
		return nil, protocolError("a Close frame has half a code")
	}
	switch code, reason := Code(binary.BigEndian.Uint16(payload)), payload[2:]; {
	case !code.allowedOnWire():
		return nil, protocolError("a Close frame has a reserved code")
	case !utf8.Valid(reason):
		return nil, invalidText()
	default:
		return &CloseError{code, string(reason), io.EOF}, nil
	}
}
