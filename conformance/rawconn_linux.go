package conformance

import (
	"bytes"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

// rawListener listens on a free loopback port or abstract name.
func rawListener(t testing.TB, network string) net.Listener {
	listener, err := net.Listen(network, map[string]string{"tcp": "127.0.0.1:0", "unix": ""}[network])
	require.NoError(t, err)
	return listener
}

// rawDial returns a client that ends with the test.
func rawDial(t testing.TB, address net.Addr) net.Conn {
	peer, err := net.Dial(address.Network(), address.String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = peer.Close() })
	require.NoError(t, peer.SetDeadline(time.Now().Add(looptest.Patience)))
	return peer
}

// takeDescriptor closes c, and returns a descriptor of the same socket.
func takeDescriptor(t testing.TB, c io.Closer) backend.Socket {
	raw, err := c.(syscall.Conn).SyscallConn()
	require.NoError(t, err)
	var fd, domain int
	require.NoError(t, raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) }))
	require.NoError(t, err)
	require.NoError(t, c.Close())
	domain, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	require.NoError(t, err)
	return backend.Socket{FD: int32(fd), Unix: domain == unix.AF_UNIX}
}

// rawPair returns the two ends of a stream: one for a backend, one for the test.
func rawPair(t testing.TB, network string) (backend.Socket, net.Conn) {
	listener := rawListener(t, network)
	peer := rawDial(t, listener.Addr())
	accepted, err := listener.Accept()
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return takeDescriptor(t, accepted), peer
}

// A rawConn is the least that can own a socket on a loop, so that the scheduler
// is tested without package transport. Its output must fit the socket's buffer.
type rawConn struct {
	t      testing.TB
	io     *loop.IO
	socket backend.Socket
	peer   net.Conn
	onData func(w *rawConn, data []byte)

	output          [][]byte
	stopped, closed bool
}

func newRawConn(t testing.TB, network string, l *loop.Loop, onData func(*rawConn, []byte)) *rawConn {
	w := &rawConn{t: t, io: l.IO(), onData: onData}
	w.socket, w.peer = rawPair(t, network)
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
	if w.output = append(w.output, bytes.Clone(data)); len(w.output) == 1 {
		w.io.RequestFlush(w)
	}
}

// Flush implements loop.Flusher.
func (w *rawConn) Flush() {
	if !w.closed {
		w.io.Backend().Send(w.socket, w.output)
	}
	w.output = nil
}

// Complete implements loop.Owner.
func (w *rawConn) Complete(event *backend.Event) {
	switch {
	case event.Op == backend.Send:
	case event.More:
		_ = w.io.Guard(w.onData, func() { w.onData(w, event.Data) }) // the loop reports a panic
	case event.Err == unix.ECANCELED && !w.stopped:
		w.io.Backend().Start(backend.Receive, w.socket)
	default:
		w.closed = true
		w.io.Backend().Release(w.socket)
		w.io.Detach(w.socket.Slot)
	}
}

// Stop implements loop.Owner.
func (w *rawConn) Stop(loop.Stage) {
	w.stopped = true
	w.io.Backend().Cancel(backend.Receive, w.socket)
}

func (w *rawConn) peerWrites(t testing.TB, data string) {
	t.Helper()
	_, err := io.WriteString(w.peer, data)
	require.NoError(t, err)
}

func peerReads(t testing.TB, peer net.Conn, count int) string {
	t.Helper()
	data := make([]byte, count)
	_, err := io.ReadFull(peer, data)
	require.NoError(t, err)
	return string(data)
}
