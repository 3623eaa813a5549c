package netconn

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/fairloop/fairloop/internal/tlsbuffer"
)

const (
	// serverBuffer is what net/http asks to read when it holds no part of a request.
	serverBuffer = 4 << 10
	// requestStart is how many bytes net/http awaits before it counts a connection as no longer idle.
	requestStart = 4
)

// An httpPhase says what net/http is doing with a connection. Between two requests it reports
// StateIdle, sets the idle deadline, looks for input, and sets another deadline. Should a release
// of Go change those steps, connections stay awake, and this package's tests fail.
type httpPhase = uint32

const (
	httpUnknown   httpPhase = iota // until the first write
	httpOther                      // not HTTP/1, so it never sleeps
	httpServing                    // a request
	httpIdle                       // as just reported
	httpAwaiting                   // the next request, under the idle deadline
	httpLeaving                    // it has been shown an EOF, and closing is ignored
	httpReturning                  // asleep, or accepted again and yet to read
)

// An httpConn is what net/http takes for a connection. To go to sleep, it shows the end of the
// stream while net/http holds no byte of a request.
type httpConn struct {
	net.Conn // base, or a *tls.Conn on it
	base     *Conn
	listener *httpListener
	ctx      context.Context // made once, by the user's ConnContext

	phase          atomic.Uint32
	slept, busy    bool
	early          [requestStart - 1]byte // input that was too little to end its sleep
	earlySize      uint8
	idleSince      instant
	headerDeadline time.Time // asked for while returning, to apply once a request has begun
}

// The two forms differ in the methods that net/http looks for.
type (
	plainHTTPConn  struct{ *httpConn }
	secureHTTPConn struct{ *httpConn }
)

func (h plainHTTPConn) ReadFrom(r io.Reader) (int64, error) { return h.base.ReadFrom(r) }

func (h secureHTTPConn) ConnectionState() tls.ConnectionState {
	if session, ok := h.Conn.(*tls.Conn); ok {
		return session.ConnectionState()
	}
	state, _ := h.base.raw.TLS()
	return state
}

// forServer leaves net/http the session itself where that has failed, or is for another protocol.
func (h *httpConn) forServer() net.Conn {
	_, hasSession := h.Conn.(*tls.Conn)
	state := secureHTTPConn{h}.ConnectionState()
	switch protocol := state.NegotiatedProtocol; {
	case state.HandshakeComplete && (protocol == "" || protocol == "http/1.1" || protocol == "http/1.0"):
		return secureHTTPConn{h}
	case hasSession:
		return h.Conn
	default:
		return plainHTTPConn{h}
	}
}

func httpConnOf(conn net.Conn) *httpConn {
	if form, ok := conn.(interface{ self() *httpConn }); ok {
		return form.self()
	}
	return nil
}

func (h *httpConn) self() *httpConn { return h }

// enter reports whether the state is true of the connection as its user knows it.
func (h *httpConn) enter(state http.ConnState) bool {
	switch state {
	case http.StateNew:
		return !h.slept
	case http.StateIdle:
		h.phase.CompareAndSwap(httpServing, httpIdle)
	case http.StateHijacked:
		h.base.http = nil
	case http.StateClosed:
		return h.phase.Load() != httpLeaving || !h.sleep()
	case http.StateActive:
	}
	return true
}

func (h *httpConn) SetReadDeadline(t time.Time) error {
	switch h.phase.Load() {
	case httpIdle:
		h.phase.Store(httpAwaiting)
	case httpAwaiting:
		h.phase.Store(httpServing) // the next request was already in the buffer
	case httpReturning:
		h.headerDeadline = t
		return nil
	}
	return h.Conn.SetReadDeadline(t)
}

func (h *httpConn) Read(p []byte) (int, error) {
	switch h.phase.Load() {
	case httpAwaiting:
		if h.phase.Store(httpServing); len(p) == serverBuffer {
			return h.readOrLeave(p)
		}
	case httpLeaving:
		return 0, io.EOF
	case httpReturning:
		return h.readAfterSleep(p)
	}
	return h.Conn.Read(p)
}

func (h *httpConn) readOrLeave(p []byte) (int, error) {
	h.idleSince = now()
	if h.busy {
		return h.readUntil(h.idleSince+h.listener.owner.busyPause, p)
	}
	return h.readUntil(h.idleSince, p)
}

// readAfterSleep does what net/http does between two requests, and not for a connection that it
// takes for new: it skips the empty lines that may follow a POST, and stays idle until a request
// has begun. What woke the connection may also have been less than a TLS record.
func (h *httpConn) readAfterSleep(p []byte) (n int, err error) {
	n = copy(p, h.early[:h.earlySize])
	for n < min(requestStart, len(p)) && err == nil {
		var more int
		more, err = h.readUntil(h.idleSince, p[n:])
		n = copy(p, bytes.TrimLeft(p[:n+more], "\r\n"))
	}
	if n < requestStart && err != nil {
		h.earlySize = uint8(copy(h.early[:], p[:n]))
		return 0, err
	}
	h.earlySize = 0
	h.phase.Store(httpUnknown)
	h.busy = now()-h.idleSince < h.listener.owner.busyPause
	_ = h.Conn.SetReadDeadline(h.headerDeadline) // the next read reports a close
	return n, err
}

// readUntil begins to leave if there is no input by then.
func (h *httpConn) readUntil(end instant, p []byte) (int, error) {
	h.base.reads.limitWaits(end)
	n, err := h.Conn.Read(p)
	h.base.reads.limitWaits(0)
	switch {
	case err == nil || !errors.Is(err, os.ErrDeadlineExceeded):
		return n, err
	case n > 0:
		return n, nil
	case h.base.reads.hasTimedOut():
		return 0, err
	default:
		h.phase.Store(httpLeaving)
		return 0, io.EOF
	}
}

// sleep follows net/http's last use of the connection. If it cannot, it closes that.
func (h *httpConn) sleep() bool {
	if session, ok := h.Conn.(*tls.Conn); ok {
		new(tlsbuffer.Loan).Settle(session)
	}
	h.slept, h.headerDeadline = true, time.Time{}
	h.phase.Store(httpReturning)
	if !h.listener.keep(h) {
		_ = h.closeForGood() // its user may have come first
		return false
	}
	h.base.reads.sleep(h.wake)
	return true
}

// wake also leaves it to net/http to find an EOF, a close or the idle deadline.
func (h *httpConn) wake() { h.listener.enqueue(h.base) }

func (h *httpConn) Write(p []byte) (int, error) {
	if h.phase.Load() == httpUnknown {
		phase := httpOther
		if bytes.HasPrefix(p, []byte("HTTP/1.")) {
			phase = httpServing
		}
		h.phase.Store(phase)
	}
	return h.Conn.Write(p)
}

func (h *httpConn) CloseWrite() error {
	return h.Conn.(interface{ CloseWrite() error }).CloseWrite()
}

func (h *httpConn) Close() error {
	if h.phase.Load() == httpLeaving {
		return nil
	}
	return h.closeForGood()
}

func (h *httpConn) closeForGood() error {
	h.base.awaitBatch()
	return h.Conn.Close()
}

// NetConn returns the *netconn.Conn or *tls.Conn, to a handler that has hijacked it.
func (h *httpConn) NetConn() net.Conn { return h.Conn }
