// Package netconn gives loops the blocking interfaces of package net, so that
// net/http and other code written for those runs unchanged.
//
// The loops receive, and the caller's goroutines send and wait. Memory is bounded both
// ways, and an idle connection holds no buffer. Errors of I/O are *net.OpError
// values, or a bare io.EOF, as in package net. A call that would wait on a loop's
// goroutine fails with loop.ErrWouldBlock instead.
package netconn

import (
	"cmp"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/transport"
)

// A Conn is a net.Conn on a loop. Neither the peer's EOF nor a graceful shutdown
// closes it: its user must.
type Conn struct {
	raw    *transport.Conn
	family *family
	reads  reading
	writes writing
	http   *httpConn // nil unless an HTTPServer has accepted it

	tlsPipe       atomic.Pointer[net.Conn] // see Detach
	batch         atomic.Uint32            // a batchState
	resetsOnClose atomic.Bool
	resetReported atomic.Bool
}

var _ net.Conn = (*Conn)(nil)

func newConn(raw *transport.Conn, family *family) *Conn {
	c := &Conn{raw: raw, family: family}
	c.reads.changed.L, c.writes.changed.L = &c.reads.Mutex, &c.writes.Mutex
	c.reads.limit = leastReadAhead
	return c
}

// Close ends waiting calls and drops unread input. It does not wait: the kernel goes
// on to send what was written, and then FIN. It is goroutine-safe.
func (c *Conn) Close() error {
	if !c.writes.close() {
		return c.opError("close", net.ErrClosed)
	}
	unread := c.reads.abandon()
	unread.Consume(unread.Len())
	if c.resetsOnClose.Load() {
		c.raw.Abort()
	} else {
		_ = c.raw.Close() // the stream may have ended first, which is no error here
	}
	return nil
}

// CloseWrite sends FIN after what was written, and leaves reading open. It is
// goroutine-safe.
func (c *Conn) CloseWrite() error {
	if c.writes.isClosed() {
		return c.opError("close", net.ErrClosed)
	}
	c.writes.end(syscall.EPIPE)
	_ = c.raw.CloseWrite() // Read reports a stream that has failed
	return nil
}

// SetLinger with zero makes Close reset the connection and drop what the peer has yet to
// get. With any other value Close sends that in the background. It is goroutine-safe.
func (c *Conn) SetLinger(seconds int) error {
	c.resetsOnClose.Store(seconds == 0)
	return c.setError(!c.writes.isClosed())
}

// Transport returns the connection underneath, for its ID, counters, TLS state and PROXY fields.
// Leave its I/O, handler and state alone. It is goroutine-safe.
func (c *Conn) Transport() *transport.Conn { return c.raw }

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
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setError(c.reads.setDeadline(t)) }

// SetWriteDeadline is SetReadDeadline for writes. It is goroutine-safe.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.setError(c.writes.setDeadline(t)) }

func (c *Conn) setError(open bool) error {
	if open {
		return nil
	}
	return &net.OpError{Op: "set", Net: c.family.network, Addr: c.LocalAddr(), Err: net.ErrClosed}
}

// opError words a failure as the caller's own system call would have, whichever found it.
func (c *Conn) opError(op string, err error) error {
	if err == nil {
		return nil
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		// The kernel reports a reset once. Reads repeat it here, lest the stream seem complete.
		if errno == syscall.ECONNRESET && c.resetReported.Swap(true) && op != "read" {
			errno = syscall.EPIPE
		}
		err = os.NewSyscallError(op, errno)
	}
	return &net.OpError{Op: op, Net: c.family.network, Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}
