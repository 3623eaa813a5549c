package looprules

import (
	"bytes"
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

// A rawConn is the least that can own a socket on a loop, so that the scheduler
// is tested without package transport. Its output must fit the socket's buffer.
type rawConn struct {
	t      testing.TB
	io     *loopio.IO
	socket backend.Socket
	peer   net.Conn
	onData func(w *rawConn, data []byte)

	output          [][]byte
	stopped, closed bool
}

func newRawConn(t testing.TB, network string, l *loop.Loop, onData func(*rawConn, []byte)) *rawConn {
	w := &rawConn{t: t, io: loopio.Of(l), onData: onData}
	stream, peer := rig.RawPair(t, w.io.Network(), network)
	w.socket, w.peer = backend.Socket{FD: stream.FD, Unix: stream.Local.IsUnix()}, peer
	return w
}

func (w *rawConn) open() {
	var err error
	if w.socket.Slot, err = w.io.Attach(w); assert.NoError(w.t, err) {
		w.io.Backend().Start(backend.Receive, w.socket)
	}
}

func (w *rawConn) write(data []byte) {
	if w.closed {
		return
	}
	if last := backend.MaxParts - 1; len(w.output) > last {
		w.output[last] = append(w.output[last], data...)
		return
	}
	if w.output = append(w.output, bytes.Clone(data)); len(w.output) == 1 {
		w.io.RequestFlush(w)
	}
}

// Flush implements loopio.Flusher.
func (w *rawConn) Flush() {
	if !w.closed {
		w.io.Backend().Send(w.socket, w.output)
	}
	w.output = nil
}

// Complete implements loopio.Owner.
func (w *rawConn) Complete(event *backend.Event) {
	switch {
	case event.Op == backend.Send:
	case event.More:
		_ = w.io.Guard(w.onData, func() { w.onData(w, event.Data) }) // the loop reports a panic
	case event.Err == syscall.ECANCELED && !w.stopped:
		w.io.Backend().Start(backend.Receive, w.socket)
	default:
		w.closed = true
		w.io.Backend().Release(w.socket)
		w.io.Detach(w.socket.Slot)
	}
}

// Stop implements loopio.Owner.
func (w *rawConn) Stop(loopio.Stage) {
	w.stopped = true
	w.io.Backend().Cancel(backend.Receive, w.socket)
}
