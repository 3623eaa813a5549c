package client

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"

	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// The key and its answer are the example of RFC 6455.
const (
	upgradeRequest = "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"
	upgradeAccept = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
	upgradeStatus = "HTTP/1.1 101"
)

// The first byte of a frame that is a whole message.
const textFrame, binaryFrame = 0x81, 0x82

func (s *session) upgrade() (response []byte, err error) {
	response, err = s.ask([]byte(upgradeRequest), http.StatusSwitchingProtocols)
	if err == nil && !bytes.Contains(response, []byte(upgradeAccept)) {
		err = fmt.Errorf("%w: the key is not accepted in %q", wire.ErrWrongByte, response)
	}
	return response, err
}

// upgradeScript learns the server's answer to an upgrade.
func upgradeScript(address string) ([]exchange, error) {
	s, err := open(workload.WSUpgrade, address)
	if err != nil {
		return nil, err
	}
	defer s.raw.Close()
	response, err := s.upgrade()
	return []exchange{{[]byte(upgradeRequest), response}}, err
}

// checkUpgrade is wire.Check for the status and the length alone, since the date and
// the order of the headers change.
func checkUpgrade(whole, want, got []byte) ([]byte, error) {
	checked := len(got)
	if len(got) <= len(want) {
		statusLeft := len(upgradeStatus) - (len(whole) - len(want))
		checked = min(max(statusLeft, 0), len(got))
	}
	if _, err := wire.Check(want, got[:checked]); err != nil {
		return nil, err
	}
	return want[len(got):], nil
}

// webSocketScript has its frames masked in advance, so the client costs what it does
// without WebSocket.
func webSocketScript(p workload.Params) []exchange {
	script := echoes(wire.Payload(p.Size*p.Depth+variants), p.Size*p.Depth, 1)
	for i, plain := range script {
		kind, messages := byte(binaryFrame), slices.Collect(slices.Chunk(plain.request, p.Size))
		if p.Text {
			kind = textFrame
			for j := range messages {
				messages[j] = asText(messages[j])
			}
		}
		script[i] = frames(kind, messages...)
	}
	return script
}

// asText mixes in characters of two, three and four bytes, so that a check of UTF-8
// has more to do than to look for ASCII.
func asText(ascii []byte) []byte {
	const wide, every = "é€😀", 64
	text := bytes.Clone(ascii)
	for at := 0; at+len(wide) <= len(text); at += every {
		copy(text[at:], wide)
	}
	return text
}

// frames returns messages as a client sends them, and as a server does.
func frames(kind byte, messages ...[]byte) (e exchange) {
	const masked = 0x80
	for _, message := range messages {
		e.reply = append(appendHeader(e.reply, kind, 0, len(message)), message...)
		key := binary.BigEndian.AppendUint32(nil, rand.Uint32())
		e.request = append(appendHeader(e.request, kind, masked, len(message)), key...)
		for i, b := range message {
			e.request = append(e.request, b^key[i&3])
		}
	}
	return e
}

func appendHeader(out []byte, kind, mask byte, length int) []byte {
	const twoBytes, eightBytes = 126, 127
	switch {
	case length < twoBytes:
		return append(out, kind, mask|byte(length))
	case length <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(out, kind, mask|twoBytes), uint16(length))
	default:
		return binary.BigEndian.AppendUint64(append(out, kind, mask|eightBytes), uint64(length))
	}
}
