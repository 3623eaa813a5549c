package proxyproto

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"

	wire "github.com/pires/go-proxyproto"

	"github.com/fairloop/fairloop/transport"
)

const (
	maxLine = 107 // of version 1
	// Version 2 has a fixed part, which ends with the length of the rest.
	fixedSize     = 16
	tlvHeaderSize = 3
)

var (
	lineSignature = []byte("PROXY ")
	lineOpenings  = [][]byte{[]byte("PROXY TCP4 "), []byte("PROXY TCP6 "), []byte("PROXY UNKNOWN "), []byte("PROXY UNKNOWN\r\n")}

	errChecksum  = errors.New("its checksum is wrong")
	errUnarrived = errors.New("more is to come")
)

// parse reads the header at the start of data. Its Size is zero if it has not all arrived.
func parse(data []byte) (transport.Header, []TLV, error) {
	size, err := measure(data)
	if size == 0 {
		return transport.Header{}, nil, err
	}
	decoded, err := wire.Read(bufio.NewReaderSize(bytes.NewReader(data[:size]), size))
	if err != nil {
		return transport.Header{}, nil, malformed(err)
	}
	tlvs, err := checkTLVs(decoded, data[:size])
	if err != nil && decoded.Command.IsProxy() { // a LOCAL header may hold anything
		return transport.Header{}, nil, malformed(err)
	}
	header := transport.Header{Size: size}
	// The protocol has a receiver keep the real addresses for a kind that it does not support.
	if decoded.Command.IsProxy() && decoded.TransportProtocol.IsStream() {
		header.Local, header.Remote = decoded.DestinationAddr, decoded.SourceAddr
	}
	return header, tlvs, nil
}

func malformed(cause error) error { return fmt.Errorf("%w: %w", ErrMalformed, cause) }

// measure finds the header's end, since the library cannot wait for more input. It refuses a
// bad beginning at once, so that a client which awaits a reply is not left to the timeout.
func measure(data []byte) (size int, err error) {
	switch {
	case mayBegin(data, wire.SIGV2):
		return measureBinary(data)
	case mayBegin(data, lineSignature):
		return measureLine(data)
	default:
		return 0, ErrMissing
	}
}

func mayBegin(data, opening []byte) bool {
	return bytes.HasPrefix(opening, data[:min(len(data), len(opening))])
}

func measureLine(data []byte) (size int, err error) {
	if !slices.ContainsFunc(lineOpenings, func(opening []byte) bool { return mayBegin(data, opening) }) {
		return 0, malformed(errors.New("its protocol is not TCP4, TCP6 or UNKNOWN"))
	}
	if size = bytes.IndexByte(data[:min(len(data), maxLine)], '\n') + 1; size == 0 && len(data) >= maxLine {
		return 0, fmt.Errorf("%w: its line is over %d bytes", ErrTooLarge, maxLine)
	}
	return size, nil
}

func measureBinary(data []byte) (size int, err error) {
	if len(data) >= fixedSize {
		length := binary.BigEndian.Uint16(data[fixedSize-2:])
		if length > wire.MaxV2HeaderSize {
			return 0, fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrTooLarge, length, wire.MaxV2HeaderSize)
		}
		if size = fixedSize + int(length); size <= len(data) {
			return size, nil
		}
	}
	if len(data) <= len(wire.SIGV2) {
		return 0, nil
	}
	// The library checks the fields of the fixed part in turn, until it runs out of them.
	partial := io.MultiReader(bytes.NewReader(data[:min(len(data), fixedSize)]), unarrived{})
	if _, err := wire.Read(bufio.NewReaderSize(partial, fixedSize)); !errors.Is(err, errUnarrived) {
		return 0, malformed(err)
	}
	return 0, nil
}

// unarrived stands for the rest of a header. The library takes io.EOF for a fault in some places.
type unarrived struct{}

func (unarrived) Read([]byte) (int, error) { return 0, errUnarrived }

// checkTLVs verifies the checksum if there is one, and returns the TLVs that say something.
func checkTLVs(decoded *wire.Header, header []byte) (meaningful []TLV, err error) {
	tlvs, err := decoded.TLVs()
	if err != nil {
		return nil, err
	}
	at, summed := fixedSize+addressSize(decoded.TransportProtocol), false
	for _, tlv := range tlvs {
		start := at + tlvHeaderSize
		at = start + int(binary.BigEndian.Uint16(header[start-2:])) // the library drops the bytes of padding
		switch tlv.Type {
		case wire.PP2_TYPE_NOOP:
		case wire.PP2_TYPE_CRC32C:
			blanked := slices.Concat(header[:start], make([]byte, at-start), header[at:])
			sum := crc32.Checksum(blanked, crc32.MakeTable(crc32.Castagnoli))
			if summed || !bytes.Equal(tlv.Value, binary.BigEndian.AppendUint32(nil, sum)) {
				return nil, errChecksum
			}
			summed = true
		default:
			meaningful = append(meaningful, tlv)
		}
	}
	return meaningful, nil
}

func addressSize(family wire.AddressFamilyAndProtocol) int {
	const ports, unixPath = 4, 108
	switch {
	case family.IsIPv4():
		return 2*net.IPv4len + ports
	case family.IsIPv6():
		return 2*net.IPv6len + ports
	case family.IsUnix():
		return 2 * unixPath
	default:
		return 0
	}
}
