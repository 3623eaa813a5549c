package client

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// variants is how many different requests a script takes in turn, so that a
// stale reply, or another connection's, is seen to be wrong.
const variants = 8

// An exchange is a burst of requests, and the bytes that must come back.
type exchange struct{ request, reply []byte }

func newScript(p workload.Params) []exchange {
	burst := p.Size * p.Depth
	repeated := func(request, reply []byte) []exchange {
		return []exchange{{bytes.Repeat(request, p.Depth), bytes.Repeat(reply, p.Depth)}}
	}
	switch p.Kind {
	case workload.Stream:
		return repeated(append(wire.Payload(p.Size-1), wire.EndOfMessage), []byte{wire.EndOfMessage})
	case workload.File:
		return repeated([]byte{wire.Download}, wire.Payload(p.Size))
	case workload.UDPBurst:
		return []exchange{{[]byte{0}, wire.Payload(burst)}}
	case workload.WSEcho, workload.WSSEcho, workload.WSBroadcast:
		return webSocketScript(p)
	case workload.HTTP, workload.FastHTTP:
		return repeated([]byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"),
			fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", p.Size, wire.Payload(p.Size)))
	case workload.Framed:
		frames := wire.Payload(burst + variants*p.Size)
		for at := 0; at < len(frames); at += p.Size {
			binary.BigEndian.PutUint32(frames[at:], uint32(p.Size-wire.FrameHeader))
		}
		return echoes(frames, burst, p.Size)
	default:
		const cacheLine = 64
		return echoes(wire.Payload(burst+variants*cacheLine), burst, cacheLine)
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
