package netconn

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// Detach gives a connection back to its loop, where it needs no goroutine and no buffer. It
// takes a [*Conn], a *tls.Conn on top of one, or what a handler of an [HTTPServer] has
// hijacked. Early is input that the caller has read and not used, which h gets first.
//
// Opened, which may be nil, stands in for h's OnOpen: it runs on the loop before any other
// event, and OnClose follows. Either it runs once or Detach fails. After a success conn may not
// be used, not even to close it; after a failure it is the caller's to close. Any other kind of
// connection is left untouched, with an error that matches errors.ErrUnsupported.
//
// Detach waits for the loop, so on any loop's goroutine it returns [loop.ErrWouldBlock]. It is
// goroutine-safe, except against other uses of conn.
func Detach(conn net.Conn, early []byte, h transport.Handler, opened func(*transport.Conn)) error {
	c, session := unwrap(conn)
	switch {
	case c == nil:
		return fmt.Errorf("netconn: cannot detach a %T, which is not on a loop: %w", conn, errors.ErrUnsupported)
	case h == nil:
		return errors.New("netconn: handler is nil")
	case loop.OnAnyLoop():
		return loop.ErrWouldBlock
	}
	io, result := loopio.Of(c.raw.Loop()), make(chan error, 1)
	err := io.Step(func() {
		err := c.handOver(session, early, h)
		if err == nil && opened != nil {
			if panicked := io.Guard(h, func() { opened(c.raw) }); panicked != nil {
				c.raw.AbortWithError(panicked)
			}
		}
		result <- err
	})
	if err == nil {
		err = <-result
	}
	return c.opError("detach", err)
}

// unwrap returns a nil Conn if there is none, or if more than TLS stands above it.
func unwrap(conn net.Conn) (c *Conn, session *tls.Conn) {
	if h := httpConnOf(conn); h != nil {
		conn = h.Conn
	}
	if session, _ = conn.(*tls.Conn); session != nil {
		conn = session.NetConn()
	}
	if c, _ = conn.(*Conn); c != nil && session != nil {
		if _, twice := c.raw.TLS(); twice {
			return nil, nil
		}
	}
	return c, session
}

// handOver runs on the loop.
func (c *Conn) handOver(session *tls.Conn, early []byte, h transport.Handler) error {
	if c.writes.isClosed() || c.raw.Closed() {
		return cmp.Or(c.raw.Cause(), net.ErrClosed)
	}
	if session != nil {
		pipe, err := c.raw.TakeOverTLS(session, early)
		if err != nil {
			return err
		}
		c.tlsPipe.Store(&pipe)
		early = nil
	}
	if !c.writes.close() {
		return net.ErrClosed
	}
	unread := c.reads.abandon()
	c.raw.Unread(unread.Bytes())
	c.raw.Unread(early)
	unread.Consume(unread.Len())
	c.raw.SetState(nil)
	c.raw.SetHandler(h)
	c.raw.SetReceiving(true)
	return nil
}

// detachedPipe returns where a *tls.Conn's calls go once the loop has taken it over. Other
// callers find the connection closed.
func (c *Conn) detachedPipe() net.Conn {
	if pipe := c.tlsPipe.Load(); pipe != nil && c.raw.Loop().InLoop() {
		return *pipe
	}
	return nil
}
