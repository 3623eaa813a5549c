// Offload answers each line "N" with the number of primes up to N. The counting runs
// on a worker pool, in parallel, while the loops keep serving; replies come in the
// order of their requests.
package main

import (
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/fairloop/fairloop/codec"
	"github.com/fairloop/fairloop/examples/internal/example"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

const (
	maxNumber = 10_000_000
	// maxPending keeps one client from filling the pool.
	maxPending = 16
)

func main() { example.Main(example.Program{Addr: "tcp://127.0.0.1:7002", Listen: listen}) }

func listen(loops loop.Set, addr string) (net.Addr, error) {
	pool, err := loop.NewPool(loop.PoolConfig{})
	if err != nil {
		return nil, err
	}
	return example.Serve(loops, addr, codec.NewHandler(codec.Line{MaxFrame: 64}, service{pool: pool}), transport.Config{})
}

type service struct {
	transport.BaseHandler
	pool *loop.Pool
}

// A client is touched only on its loop.
type client struct {
	ordered loop.Origin
	pending int
	refusal error // sent after the replies that are pending
}

func (service) OnOpen(c *transport.Conn) { c.SetState(&client{ordered: loop.InOrder(c)}) }

func (s service) OnFrame(c *transport.Conn, line []byte) {
	cl := c.State().(*client)
	request := string(line) // a copy, since the work outlives the frame
	work := func() (int, error) { return countPrimes(request) }
	done := func(count int, err error) {
		cl.pending--
		reply(c, count, err)
		cl.pace(c)
	}
	if cl.refusal = loop.Submit(s.pool, cl.ordered, work, done); cl.refusal == nil {
		cl.pending++
	}
	cl.pace(c)
}

// pace lets requests in only while they can be answered in order.
func (cl *client) pace(c *transport.Conn) {
	if cl.refusal != nil && cl.pending == 0 {
		reply(c, 0, cl.refusal)
		cl.refusal = nil
	}
	if cl.refusal != nil || cl.pending == maxPending {
		c.Pause()
	} else {
		c.Resume()
	}
}

func reply(c *transport.Conn, count int, err error) {
	if err != nil {
		fmt.Fprintln(c, "error:", err)
	} else {
		fmt.Fprintln(c, count)
	}
}

func countPrimes(request string) (count int, err error) {
	n, err := strconv.Atoi(strings.TrimSpace(request))
	if err != nil || n < 0 || n > maxNumber {
		return 0, fmt.Errorf("%q is not a number from 0 to %d", request, maxNumber)
	}
	composite := make([]bool, n+1)
	for i := 2; i <= n; i++ {
		if composite[i] {
			continue
		}
		count++
		for multiple := 2 * i; multiple <= n; multiple += i {
			composite[multiple] = true
		}
	}
	return count, nil
}
