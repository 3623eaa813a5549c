package netconn

import (
	"io"

	"github.com/fairloop/fairloop/transport"
)

// events passes a loop's callbacks to the Conn in the connection's state.
type events struct {
	family *family
	opened func(*Conn) // or nil
}

func connOf(raw *transport.Conn) *Conn { return raw.State().(*Conn) }

func (e events) OnOpen(raw *transport.Conn) {
	c := newConn(raw, e.family)
	if raw.SetState(c); e.opened != nil {
		e.opened(c)
	}
}

// OnData takes everything, so that no budget has a reason to close a connection whose user is
// merely slow.
func (events) OnData(raw *transport.Conn, data []byte) int {
	connOf(raw).received(data)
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
	c.reads.end(cause)
	c.writes.end(writeFailure(cause))
}
