package contestant

import (
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// A netConn gathers what other goroutines send while its writer is busy.
type netConn struct {
	net.Conn
	mu      sync.Mutex
	pending []byte
	wake    chan struct{}
}

// write leaves errors to the next read, which ends the connection.
func (c *netConn) write(p []byte) { _, _ = c.Write(p) }

func (c *netConn) enqueue(p []byte) {
	c.mu.Lock()
	first := len(c.pending) == 0
	c.pending = append(c.pending, p...)
	c.mu.Unlock()
	if first {
		c.wake <- struct{}{}
	}
}

func (c *netConn) writeBatches() {
	var batch []byte
	for range c.wake {
		c.mu.Lock()
		batch, c.pending = c.pending, batch[:0]
		c.mu.Unlock()
		if _, err := c.Write(batch); err != nil {
			return
		}
	}
}

func netStream(job workload.Job) func(net.Conn) {
	// With one message in flight there is nothing to batch, and a direct write is faster.
	post, batching := (*netConn).write, job.Depth > 1 && job.Kind.In(workload.Workers, workload.Broadcast)
	if batching {
		post = (*netConn).enqueue
	}
	var service Service[*netConn]
	if job.Kind.IsGateway() {
		// The connection has a goroutine already, so that makes the call.
		call := newUpstream(job, new(net.Dialer).DialContext)
		service = eachMessage(job.Size, func(c *netConn, message []byte) {
			call(message)
			c.write(message)
		})
	} else {
		service = NewService(job, (*netConn).write, post)
	}
	return func(conn net.Conn) {
		c := &netConn{Conn: conn}
		if batching {
			c.wake = make(chan struct{}, 1)
			go c.writeBatches()
		}
		c.serve(service, job.BufferSize())
	}
}

func (c *netConn) serve(service Service[*netConn], bufferSize int) {
	for buffer, kept := make([]byte, bufferSize), 0; ; {
		n, err := c.Read(buffer[kept:])
		if err != nil {
			return
		}
		input := buffer[:kept+n]
		for taken := 1; taken > 0 && len(input) > 0; input = input[taken:] {
			taken = service(c, input)
		}
		if kept = copy(buffer, input); kept == len(buffer) {
			buffer = append(buffer, make([]byte, kept)...)
		}
	}
}

// sendFiles opens the file for each connection, since sendfile moves its offset.
func sendFiles(job workload.Job, conn net.Conn, path string) {
	file, err := os.Open(path)
	Must(err)
	defer file.Close()
	send := func(*netConn) {
		_, err := file.Seek(0, io.SeekStart)
		Must(err)
		_, _ = io.CopyN(conn, file, int64(job.DownloadSize())) // the next read fails too
	}
	(&netConn{Conn: conn}).serve(downloads((*netConn).write, send), job.BufferSize())
}

// copyBothWays relays with io.Copy, which uses splice on Linux.
func copyBothWays(conn net.Conn, address string) {
	upstream, err := wire.Dial(address)
	Must(err)
	Must(upstream.SetDeadline(time.Time{}))
	defer upstream.Close()
	go func() { _, _ = io.Copy(conn, upstream) }()
	_, _ = io.Copy(upstream, conn) // the client ends with a reset
}
