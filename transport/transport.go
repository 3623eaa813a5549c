// Package transport puts TCP, Unix and UDP sockets on event loops.
//
// [Listen] serves connections across a group of loops, and [Dial] opens one on a
// chosen loop; both call a [Handler], with or without TLS. [ListenPacket] serves
// datagrams. By default a connection has backpressure, bounded memory and a close
// that loses nothing.
//
// Addresses look like "tcp://127.0.0.1:7000", "unix:///run/app.sock" or
// "udp://[::1]:53". The schemes tcp4, tcp6, udp4 and udp6 fix the IP version, and
// a bare "host:port" takes the function's own protocol.
package transport

import (
	"errors"
	"fmt"
	"io"
	"net"
)

// A Handler receives a connection's events, on the connection's loop. One that
// serves several loops is called from all of them, and none of its methods may
// block. A panic closes that connection only.
//
// It can also implement [EOFHandler], [WritabilityHandler], [IdleHandler],
// [ReadIdleHandler], [WriteIdleHandler], [DrainHandler] and [HandshakeErrorHandler].
type Handler interface {
	// OnOpen is the first event.
	OnOpen(c *Conn)
	// OnData receives all input not yet consumed, and returns how many bytes of it
	// it has consumed. While that is some but not all, it is called again with the
	// rest; otherwise the rest is kept until more arrives. The slice is valid only
	// until it returns. It may be changed in place, and what is kept keeps the change.
	OnData(c *Conn, data []byte) (consumed int)
	// OnClose is the last event, and follows every OnOpen exactly once. The cause
	// is never nil: io.EOF after the peer's EOF, net.ErrClosed after Close, an
	// error that wraps os.ErrDeadlineExceeded after a timeout, and so on.
	OnClose(c *Conn, cause error)
}

// An EOFHandler takes over the peer's EOF, which otherwise closes the connection
// once its output is sent and no hold is left.
type EOFHandler interface {
	// OnEOF follows the last input. The connection stays open for writing until
	// Close or CloseWrite.
	OnEOF(c *Conn)
}

// A WritabilityHandler learns when output passes the high watermark, and when it
// has fallen back to the low one.
type WritabilityHandler interface {
	OnWritability(c *Conn, writable bool)
}

// An IdleHandler takes over the idle timeout, which otherwise closes the
// connection.
type IdleHandler interface {
	// OnIdle is called after each Options.IdleTimeout without traffic.
	OnIdle(c *Conn)
}

// A ReadIdleHandler learns that the peer has been silent, whatever was sent to it. That is
// the time to ping it.
type ReadIdleHandler interface {
	// OnReadIdle is called after each Options.ReadIdle without input.
	OnReadIdle(c *Conn)
}

// A WriteIdleHandler learns that nothing has been sent, so that it can show that it is alive.
type WriteIdleHandler interface {
	// OnWriteIdle is called after each Options.WriteIdle without output.
	OnWriteIdle(c *Conn)
}

// A DrainHandler takes over a graceful shutdown, which otherwise closes the
// connection once its output is sent and no hold is left.
type DrainHandler interface {
	// OnDrain is called once. To say goodbye without losing the replies that are
	// under way, end with [Conn.CloseWhenDone]. What is still open at the deadline is aborted.
	OnDrain(c *Conn)
}

// A HandshakeErrorHandler learns of accepted connections that ended during their
// preface or TLS handshake, and so were never opened. Otherwise they are logged.
type HandshakeErrorHandler interface {
	OnHandshakeError(c *Conn, cause error)
}

// A Wrapper is a handler that stands in for another, as a codec does. An optional
// method that it lacks is looked for on the other, which slow reports also name.
type Wrapper interface {
	// Unwrap returns the other handler. It is goroutine-safe.
	Unwrap() any
}

// BaseHandler is a [Handler] that discards its input. Embed it, and write only the
// methods that you need.
type BaseHandler struct{}

// OnOpen does nothing. It is goroutine-safe.
func (BaseHandler) OnOpen(*Conn) {}

// OnData consumes everything. It is goroutine-safe.
func (BaseHandler) OnData(_ *Conn, data []byte) int { return len(data) }

// OnClose does nothing. It is goroutine-safe.
func (BaseHandler) OnClose(*Conn, error) {}

// HandlerFunc is a [Handler] that has only OnData.
type HandlerFunc func(c *Conn, data []byte) (consumed int)

// OnOpen does nothing. It is goroutine-safe.
func (HandlerFunc) OnOpen(*Conn) {}

// OnData calls f. It is goroutine-safe if f is.
func (f HandlerFunc) OnData(c *Conn, data []byte) int { return f(c, data) }

// OnClose does nothing. It is goroutine-safe.
func (HandlerFunc) OnClose(*Conn, error) {}

// ErrBackpressure means that a write was refused whole, because too much output is
// waiting. The connection stays open.
var ErrBackpressure = errors.New("transport: too much output is waiting")

// Causes of a close.
var (
	// ErrAborted follows Abort, or a shutdown that passed its deadline.
	ErrAborted = fmt.Errorf("transport: aborted: %w", net.ErrClosed)
	// ErrShutdown follows a graceful shutdown.
	ErrShutdown = fmt.Errorf("transport: shut down: %w", net.ErrClosed)
	// ErrOutputLimit means that unsent output passed Options.MaxOutput.
	ErrOutputLimit = errors.New("transport: unsent output is over its limit")
	// ErrInputLimit means that unconsumed input passed Options.MaxInput.
	ErrInputLimit = errors.New("transport: unconsumed input is over its limit")
	// ErrMemoryBudget means that a [Budget] was passed, and this
	// connection had the largest backlog.
	ErrMemoryBudget = errors.New("transport: the server is over its memory budget")
	// ErrTruncated means that a TLS stream ended without close_notify.
	ErrTruncated = fmt.Errorf("transport: TLS stream ended without close_notify: %w", io.ErrUnexpectedEOF)
)

var errNilHandler = errors.New("transport: handler is nil")
