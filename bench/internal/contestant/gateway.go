package contestant

import (
	"bytes"
	"context"
	"io"
	"net"
	"strings"
	"time"

	"github.com/fairloop/fairloop/bench/internal/workload"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// newUpstream returns a call that blocks, as a database driver's does. It takes a
// connection from a pool, and overwrites message with the upstream's answer.
func newUpstream(job workload.Job, dial dialFunc) (call func(message []byte)) {
	if job.Kind == workload.GatewaySleep {
		return func([]byte) { time.Sleep(job.Interval) }
	}
	network, address, _ := strings.Cut(job.Upstream, "://")
	pool := make(chan net.Conn, job.Conns)
	for range job.Conns {
		conn, err := dial(context.Background(), network, address)
		Must(err)
		pool <- conn
	}
	return func(message []byte) {
		conn := <-pool
		_, err := conn.Write(message)
		Must(err)
		clear(message) // so that the client would notice a missing answer
		_, err = io.ReadFull(conn, message)
		Must(err)
		pool <- conn
	}
}

// gateway starts a goroutine for each request, since a loop must not block.
func gateway[C comparable](size int, call func([]byte), post func(C, []byte)) Service[C] {
	return eachMessage(size, func(c C, request []byte) {
		message, release := bytes.Clone(request), func() {}
		if holder, ok := any(c).(*transport.Conn); ok {
			release = holder.Hold() // as the guide has it, so that a shutdown waits for the reply
		}
		go func() {
			defer release()
			call(message)
			post(c, message)
		}()
	})
}

// pooledGateway calls the upstream as the guide calls a database.
func pooledGateway(job workload.Job) (Service[*transport.Conn], error) {
	call := newUpstream(job, new(net.Dialer).DialContext)
	pool, err := loop.NewPool(loop.PoolConfig{Workers: job.Conns})
	return eachMessage(job.Size, func(c *transport.Conn, request []byte) {
		message, resume := bytes.Clone(request), c.Suspend()
		Must(loop.Submit(pool, c, func() ([]byte, error) {
			call(message)
			return message, nil
		}, func(answer []byte, _ error) {
			write(c, answer)
			resume()
		}))
	}), err
}
