package netconn

import (
	"errors"
	"io"

	"github.com/fairloop/fairloop/transport"
)

// events passes a loop's callbacks to the Conn in the connection's state.
type events struct {
	opened func(*Conn) // or nil
}

func connOf(raw *transport.Conn) *Conn { return raw.State().(*Conn) }

func (e events) OnOpen(raw *transport.Conn) {
	c := newConn(raw)
	if raw.SetState(c); e.opened != nil {
		e.opened(c)
	}
}

// OnData leaves what does not fit with the transport, where it counts against the
// server's memory budget.
func (events) OnData(raw *transport.Conn, data []byte) int {
	c := connOf(raw)
	c.reads.change(func() {
		if c.reads.closed {
			return
		}
		data = data[:min(len(data), c.unreadLimit-c.unread.Len())]
		// Pause and Resume are both called under the lock, so they cannot cross.
		if c.unread.Append(data); c.unread.Len() == c.unreadLimit {
			c.paused = true
			raw.Pause()
		}
	})
	return len(data)
}

func (events) OnWritability(raw *transport.Conn, writable bool) {
	if writable {
		connOf(raw).writes.change(func() {})
	}
}

// OnEOF and OnDrain hold the connection open until its user closes it. Conn.Hold
// would too, but would hide a truncated TLS stream from a waiting Read for ever.
func (events) OnEOF(raw *transport.Conn) { connOf(raw).reads.end(io.EOF) }

func (events) OnDrain(*transport.Conn) {}

func (events) OnClose(raw *transport.Conn, cause error) {
	c := connOf(raw)
	if c.reads.end(cause); errors.Is(cause, io.EOF) {
		cause = errBrokenPipe
	}
	c.writes.end(cause)
}
