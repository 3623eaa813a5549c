package contestant

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"net"
	"slices"
	"sync"

	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// A Service is a workload's part of a server. It is given a connection's input,
// and returns how much of it is consumed; the rest comes again, with more.
type Service[C comparable] func(c C, input []byte) (consumed int)

// NewService returns the code that every contestant runs for a kind of workload.
// reply writes from the goroutine that calls the service, and does not keep its
// slice. post writes from any other, and may keep it.
func NewService[C comparable](job workload.Job, reply, post func(C, []byte)) Service[C] {
	switch p := job.Params; p.Kind {
	case workload.Stream:
		return func(c C, input []byte) int {
			if last := input[len(input)-1:]; last[0] == wire.EndOfMessage {
				reply(c, last)
			}
			return len(input)
		}
	case workload.Framed:
		return framedEcho(reply)
	case workload.Workers:
		return eachMessage(p.Size, startWorkers(post))
	case workload.BesideWorker:
		work := startWorkers(post)
		return eachMessage(p.Size, func(c C, message []byte) {
			if message[0] == wire.ForWorker {
				work(c, message)
			} else {
				reply(c, message)
			}
		})
	case workload.Broadcast:
		return startBroadcaster(p.Size, post)
	case workload.DownloadPlain, workload.DownloadTLS, workload.TimerBurst:
		body := wire.Payload(job.DownloadSize())
		return downloads(reply, func(c C) { post(c, body) })
	case workload.Gateway, workload.GatewaySleep:
		return gateway(p.Size, newUpstream(job, new(net.Dialer).DialContext), post)
	case workload.UDPBurst:
		burst := wire.Payload(p.Size * p.Depth)
		return func(c C, input []byte) int {
			for datagram := range slices.Chunk(burst, p.Size) {
				reply(c, datagram)
			}
			return len(input)
		}
	default:
		return func(c C, input []byte) int {
			reply(c, input)
			return len(input)
		}
	}
}

func eachMessage[C comparable](size int, handle func(C, []byte)) Service[C] {
	return func(c C, input []byte) (consumed int) {
		for ; len(input)-consumed >= size; consumed += size {
			handle(c, input[consumed:][:size])
		}
		return consumed
	}
}

// downloads starts a download for each request, and echoes anything else.
func downloads[C comparable](reply func(C, []byte), send func(C)) Service[C] {
	return func(c C, input []byte) int {
		if input[0] == wire.Download {
			send(c)
			return 1
		}
		reply(c, input)
		return len(input)
	}
}

// framedEcho is for libraries without a codec. It decodes and encodes each frame,
// and writes once for all of them.
func framedEcho[C comparable](reply func(C, []byte)) Service[C] {
	buffers := sync.Pool{New: func() any { return new([]byte) }}
	return func(c C, input []byte) int {
		buffer := buffers.Get().(*[]byte)
		defer buffers.Put(buffer)
		out := (*buffer)[:0]
		for len(input) >= wire.FrameHeader {
			size := int(binary.BigEndian.Uint32(input))
			if len(input)-wire.FrameHeader < size {
				break
			}
			out = append(binary.BigEndian.AppendUint32(out, uint32(size)), input[wire.FrameHeader:][:size]...)
			input = input[wire.FrameHeader+size:]
		}
		if *buffer = out; len(out) > 0 {
			reply(c, out)
		}
		return len(out)
	}
}

const queueLength = 4096

type message[C comparable] struct {
	conn C
	data []byte
}

// startWorkers returns a function that has a goroutine send a copy of its data. A
// connection keeps to one worker, which keeps its replies in order.
func startWorkers[C comparable](post func(C, []byte)) func(C, []byte) {
	var queues [4]chan message[C]
	for i := range queues {
		queues[i] = make(chan message[C], queueLength)
		go func() {
			for m := range queues[i] {
				post(m.conn, m.data)
			}
		}()
	}
	seed := maphash.MakeSeed()
	return func(c C, data []byte) {
		queues[maphash.Comparable(seed, c)%uint64(len(queues))] <- message[C]{c, bytes.Clone(data)}
	}
}

func startBroadcaster[C comparable](size int, post func(C, []byte)) Service[C] {
	queue := make(chan message[C], queueLength)
	go func() {
		var audience []C
		for m := range queue {
			switch m.data[0] {
			case wire.JoinFirst:
				audience = nil
				fallthrough
			case wire.Join:
				audience = append(audience, m.conn)
				post(m.conn, m.data)
			default:
				for _, c := range audience {
					post(c, m.data)
				}
			}
		}
	}()
	submit := func(c C, data []byte) { queue <- message[C]{c, slices.Clone(data)} }
	messages := eachMessage(size, submit)
	return func(c C, input []byte) int {
		if input[0] == wire.JoinFirst || input[0] == wire.Join {
			submit(c, input[:1])
			return 1
		}
		return messages(c, input)
	}
}
