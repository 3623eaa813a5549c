// Package netconn gives loops the blocking interfaces of package net, so that
// net/http and other code written for those runs unchanged.
//
// The loops do the I/O, and the caller's goroutines wait. Memory is bounded both
// ways, and an idle connection holds no buffer. Errors of I/O are *net.OpError
// values, or a bare io.EOF, as in package net. A call that would wait on a loop's
// goroutine fails with loop.ErrWouldBlock instead.
package netconn

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/transport"
)

const (
	// Reading pauses when this much is unread. The first limit holds until the first
	// Read, so that connections in the accept queue stay small.
	firstReadAhead = 4 << 10
	readAhead      = 256 << 10
	// writeChunk is how far one Write can take output past the high watermark.
	writeChunk = 64 << 10
	// With little waiting, chunks are larger, up to a backlog of writeAhead, since each
	// costs a system call.
	writeAhead = 256 << 10
)

// A Conn is a net.Conn on a loop. Neither the peer's EOF nor a graceful shutdown
// closes it: its user must.
type Conn struct {
	raw *transport.Conn

	reads       direction
	unread      buffer.Input
	unreadLimit int
	paused      bool
	readTimeout error // made once, since net/http causes one for every request

	writes  direction
	writing bool // a Write is under way, and others must not come between its chunks
}

var _ net.Conn = (*Conn)(nil)

func newConn(raw *transport.Conn) *Conn {
	c := &Conn{raw: raw, unreadLimit: firstReadAhead}
	c.reads.changed.L, c.writes.changed.L = &c.reads, &c.writes
	return c
}

// Read waits for input. All of it comes before an EOF, but a failure can drop some.
// It is goroutine-safe.
func (c *Conn) Read(p []byte) (int, error) {
	c.reads.Lock()
	defer c.reads.Unlock()
	c.unreadLimit = readAhead
	for {
		err := c.reads.interrupted()
		switch {
		case err != nil:
		case c.unread.Len() > 0 || len(p) == 0:
			return c.take(p), nil
		case c.reads.ended != nil:
			err = c.reads.ended
		default:
			err = c.reads.wait()
		}
		if err != nil {
			return 0, c.readError(err)
		}
	}
}

func (c *Conn) take(p []byte) int {
	n := copy(p, c.unread.Bytes())
	if c.unread.Consume(n); c.paused && c.unread.Len() <= readAhead/2 {
		c.paused = false
		c.raw.Resume()
	}
	return n
}

func (c *Conn) readError(err error) error {
	switch {
	case errors.Is(err, io.EOF):
		return io.EOF
	case err == os.ErrDeadlineExceeded: //nolint:errorlint // one that wraps it has closed the connection
		if c.readTimeout == nil {
			c.readTimeout = c.opError("read", err)
		}
		return c.readTimeout
	default:
		return c.opError("read", err)
	}
}

// Write returns once all of p is queued on the loop, and waits while the output is
// above its high watermark. The bytes of two calls never mix. It is goroutine-safe.
func (c *Conn) Write(p []byte) (n int, err error) {
	w := &c.writes
	w.Lock()
	if err = c.awaitWrite(func() bool { return !c.writing }); err == nil {
		c.writing = true
		n, err = c.writeChunks(p)
		c.writing = false
		w.changed.Broadcast()
	}
	w.Unlock()
	return n, c.opError("write", err)
}

func (c *Conn) writeChunks(p []byte) (n int, err error) {
	for n < len(p) {
		if err := c.awaitWrite(c.raw.Writable); err != nil {
			return n, err
		}
		c.writes.Unlock() // the loop takes it too, and must not wait for a copy
		// A refusal means that the connection is ending. It is then not writable, so
		// the next turn waits to be told the cause.
		queued, _ := c.raw.Write(c.nextChunk(p[n:]))
		c.writes.Lock()
		n += queued
	}
	return n, nil
}

func (c *Conn) nextChunk(rest []byte) []byte {
	if len(rest) <= writeChunk {
		return rest
	}
	return rest[:min(len(rest), max(writeChunk, writeAhead-int(c.raw.Unsent())))]
}

// awaitWrite waits until ready holds. The caller has locked c.writes.
func (c *Conn) awaitWrite(ready func() bool) error {
	for {
		if err := cmp.Or(c.writes.interrupted(), c.writes.ended); err != nil || ready() {
			return err
		}
		if err := c.writes.wait(); err != nil {
			return err
		}
	}
}

// Close ends waiting calls and drops unread input. It does not wait: the loop goes
// on to send what was written, and then FIN. It is goroutine-safe.
func (c *Conn) Close() error {
	if !c.writes.close() {
		return c.opError("close", net.ErrClosed)
	}
	c.reads.close()
	c.reads.change(func() { c.unread.Consume(c.unread.Len()) })
	_ = c.raw.Close() // the stream may have ended first, which is no error here
	return nil
}

// CloseWrite sends FIN after what was written, and leaves reading open. It is
// goroutine-safe.
func (c *Conn) CloseWrite() error {
	c.writes.Lock()
	closed := c.writes.closed
	c.writes.Unlock()
	if closed {
		return c.opError("close", net.ErrClosed)
	}
	c.writes.end(errBrokenPipe)
	_ = c.raw.CloseWrite() // Read reports a stream that has failed
	return nil
}

var errBrokenPipe = os.NewSyscallError("write", syscall.EPIPE)

// LocalAddr returns this end's address. It is goroutine-safe.
func (c *Conn) LocalAddr() net.Addr { return c.raw.LocalAddr() }

// RemoteAddr returns the peer's address. It is goroutine-safe.
func (c *Conn) RemoteAddr() net.Addr { return c.raw.RemoteAddr() }

// SetDeadline sets both deadlines. It is goroutine-safe.
func (c *Conn) SetDeadline(t time.Time) error {
	return cmp.Or(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetReadDeadline makes waiting and later reads fail from t on; the zero time is
// never. It is goroutine-safe.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setDeadline(&c.reads, t) }

// SetWriteDeadline is SetReadDeadline for writes. What a Write has queued is sent
// regardless. It is goroutine-safe.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(&c.writes, t) }

func (c *Conn) setDeadline(d *direction, t time.Time) error {
	if !d.setDeadline(t) {
		return c.opError("set", net.ErrClosed)
	}
	return nil
}

func (c *Conn) opError(op string, err error) error {
	if err == nil {
		return nil
	}
	local := c.LocalAddr()
	return &net.OpError{Op: op, Net: local.Network(), Source: local, Addr: c.RemoteAddr(), Err: err}
}
