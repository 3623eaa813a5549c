// Kv is an in-memory store that speaks the Redis protocol. One loop owns all the
// data, so it has no locks.
package main

import (
	"fmt"
	"net"

	"github.com/fairloop/fairloop/examples/internal/example"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

const (
	maxMemory = 1 << 30
	// maxBatch ends a run of pipelined commands, so that backpressure can stop a
	// client that does not read its replies.
	maxBatch = 64 << 10
)

func main() {
	example.Main(example.Program{Addr: "tcp://127.0.0.1:6380", Loops: 1, Listen: listen})
}

func listen(loops loop.Set, addr string) (net.Addr, error) {
	l := loops.Next()
	return example.Serve(l, addr, &server{store: newStore(l, maxMemory)}, transport.Config{})
}

type server struct {
	transport.BaseHandler
	store   *store
	args    [][]byte // of the current command
	replies replies  // to the current batch
}

func (s *server) OnOpen(c *transport.Conn) { c.SetState(new(parser)) }

func (s *server) OnData(c *transport.Conn, data []byte) (consumed int) {
	p := c.State().(*parser)
	var err error
	for s.replies = s.replies[:0]; len(s.replies) < maxBatch; {
		var size int
		if s.args, size, err = p.parse(data[consumed:], s.args[:0]); size == 0 {
			break
		}
		if consumed += size; len(s.args) > 0 {
			s.execute(s.args[0], s.args[1:])
		}
	}
	// These fail only on a connection that is closing.
	if _, _ = c.Write(s.replies); err != nil {
		_, _ = fmt.Fprintf(c, "-ERR Protocol error: %v\r\n", err)
		_ = c.CloseWithError(err)
	}
	return consumed
}
