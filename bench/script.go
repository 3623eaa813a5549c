package bench

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
)

// Payload bytes are below 0x80, which leaves the others free to mean something.
// So no server needs state for each connection beyond its library's own. The
// Netty contestant has copies of these values.
const (
	endOfMessage = 0x80 + iota // ends a Stream message, and acknowledges it
	forWorker                  // starts the message that BesideWorker times
	joinFirst                  // starts a new Broadcast audience
	join                       // joins it
)

const (
	frameHeader = 4
	// variants is how many different requests a script takes in turn, so that a
	// stale reply, or another connection's, is seen to be wrong.
	variants = 8
)

var errWrongByte = errors.New("wrong reply")

// payload returns bytes that are random, but the same in every process.
func payload(n int) []byte {
	p := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p) // never fails
	for i := range p {
		p[i] &= 0x7f
	}
	return p
}

// An exchange is a burst of requests, and the bytes that must come back.
type exchange struct{ request, reply []byte }

func newScript(p Params) []exchange {
	burst := p.Size * p.Depth
	repeated := func(request, reply []byte) []exchange {
		return []exchange{{bytes.Repeat(request, p.Depth), bytes.Repeat(reply, p.Depth)}}
	}
	switch p.Kind {
	case Stream:
		return repeated(append(payload(p.Size-1), endOfMessage), []byte{endOfMessage})
	case File:
		return repeated([]byte{0}, payload(p.Size))
	case HTTP:
		return repeated([]byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"),
			fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", p.Size, payload(p.Size)))
	case Framed:
		frames := payload(burst + variants*p.Size)
		for at := 0; at < len(frames); at += p.Size {
			binary.BigEndian.PutUint32(frames[at:], uint32(p.Size-frameHeader))
		}
		return echoes(frames, burst, p.Size)
	default:
		const cacheLine = 64
		return echoes(payload(burst+variants*cacheLine), burst, cacheLine)
	}
}

// echoes slides a window over data, so that the variants share their cache lines.
func echoes(data []byte, size, step int) []exchange {
	script := make([]exchange, variants)
	for i := range script {
		window := data[i*step:][:size]
		script[i] = exchange{window, window}
	}
	return script
}

// check returns what is still wanted after got has arrived.
func check(want, got []byte) ([]byte, error) {
	if bytes.HasPrefix(want, got) {
		return want[len(got):], nil
	}
	for i := range min(len(want), len(got)) {
		if got[i] != want[i] {
			return nil, fmt.Errorf("%w: byte %#02x in place of %#02x, %d before the end", errWrongByte, got[i], want[i], len(want)-i)
		}
	}
	return nil, fmt.Errorf("%w: %d bytes too many", errWrongByte, len(got)-len(want))
}
