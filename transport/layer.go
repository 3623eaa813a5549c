package transport

import (
	"fmt"
	"os"
	"time"

	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/loop"
)

// A layer stands between a connection's socket and its handler: nothing, a preface, or TLS.
// It passes input on with Conn.input, and its end with Conn.endReads. Its methods run on the
// loop, unless they say otherwise.
type layer interface {
	// receive takes bytes from the socket, and socketEnded their end.
	receive(c *Conn, data []byte)
	socketEnded(c *Conn)
	// cutShort returns why the end of the input was not a proper one, or nil.
	cutShort() error
	// congested reports whether reading should wait for the layer.
	congested(c *Conn) bool

	// prepare moves some of Conn.out to the wire, if that is empty. It reports whether FIN
	// may follow what is on the wire.
	prepare(c *Conn) (mayEnd bool)
	// sent drops n bytes from the front of the wire.
	sent(c *Conn, n int)
	// farewellSize returns the length of the layer's own ending, once that is all that is left
	// to send, and otherwise zero.
	farewellSize() int

	// The callers of these hold Conn.mu, and may be on any goroutine.

	// wire returns the queue that the socket is fed from.
	wire(c *Conn) **buffer.Output
	// held returns the memory that the layer keeps alive, for input and for output.
	held() (input, output int)

	// close frees the layer. Its caller holds Conn.mu.
	close(c *Conn)
	// closed follows, without the lock.
	closed(c *Conn, cause error)
}

func (c *Conn) layer() layer {
	if x := c.extras.Load(); x != nil && x.layer != nil {
		return x.layer
	}
	return plain{}
}

// plain is the layer that passes everything through. Others embed it.
type plain struct{}

func (plain) receive(c *Conn, data []byte) { c.input(data) }
func (plain) socketEnded(c *Conn)          { c.endReads(readEnded) }
func (plain) cutShort() error              { return nil }
func (plain) congested(*Conn) bool         { return false }
func (plain) prepare(*Conn) bool           { return true }
func (plain) sent(c *Conn, n int)          { c.consume(n) }
func (plain) farewellSize() int            { return 0 }
func (plain) wire(c *Conn) **buffer.Output { return &c.out }
func (plain) held() (input, output int)    { return 0, 0 }
func (plain) close(*Conn)                  {}
func (plain) closed(*Conn, error)          {}

// limitHandshake ends the connection after HandshakeTimeout, unless the result is stopped.
// Delays of ours are not the peer's fault: excuse, which may be nil, returns their length since
// its last call, and input that is waiting at the end earns one more second.
func (c *Conn) limitHandshake(what string, excuse func() time.Duration) (timeout *loop.Timeout) {
	extended := false
	timeout = c.home.loop.NewTimeout(func() {
		var more time.Duration
		if excuse != nil && c.status().read == readOpen {
			more = excuse()
		}
		if more == 0 && !extended && c.receiving && c.hasInput() {
			extended, more = true, time.Second
		}
		if more > 0 {
			timeout.Reset(more)
		} else {
			c.abort(fmt.Errorf("transport: %s timeout: %w", what, os.ErrDeadlineExceeded))
		}
	})
	timeout.Reset(c.home.options.HandshakeTimeout)
	return timeout
}
