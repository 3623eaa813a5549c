package connrules

import (
	"bytes"
	"slices"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

// A watched connection remembers what its handler was told.
type watched struct {
	*transport.Conn
	s     *scene
	ended chan struct{}

	mu       sync.Mutex
	events   []string // all but data
	consumed []byte
	cause    error
}

func (w *watched) note(event string) {
	assert.True(w.s, w.Loop().InLoop(), "%s came off the loop", event)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, event)
}

func (w *watched) history() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.events)
}

func (w *watched) count(event string) int {
	return len(slices.DeleteFunc(w.history(), func(e string) bool { return e != event }))
}

func (w *watched) await(event string) {
	w.s.Helper()
	w.s.until("the handler is told of "+event, func() bool { return w.count(event) > 0 })
}

// taken returns the input that the handler has consumed.
func (w *watched) taken() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.consumed
}

func (w *watched) awaitInput(want []byte) {
	w.s.Helper()
	w.s.until("the input arrives", func() bool { return len(w.taken()) >= len(want) })
	require.True(w.s, bytes.Equal(want, w.taken()), "got %.64q, want %.64q", w.taken(), want)
}

func (w *watched) closesWith(cause error) {
	w.s.Helper()
	looptest.Await(w.s, w.ended)
	require.ErrorIs(w.s, w.cause, cause)
}

// staysOpen fails if the connection has begun to close.
func (w *watched) staysOpen() {
	w.s.Helper()
	w.s.settle()
	require.NoError(w.s, writeError(w.Conn, nil))
}

func (w *watched) send(data []byte) {
	w.s.Helper()
	require.NoError(w.s, writeError(w.Conn, data))
}

func (w *watched) say(text string) {
	w.s.Helper()
	w.send([]byte(text))
}

func writeError(c *transport.Conn, data []byte) error {
	_, err := c.Write(data)
	return err
}

func echoInput(c *transport.Conn, data []byte) int {
	_, _ = c.Write(data) // a failure comes to OnClose
	return len(data)
}

// takeLine consumes one line, or nothing.
func takeLine(_ *transport.Conn, data []byte) int { return bytes.IndexByte(data, '\n') + 1 }

type spying interface {
	transport.Handler
	// next returns the next connection to open.
	next() *watched
}

// A spy is a handler that watches its connections.
type spy struct {
	s       *scene
	onOpen  func(*transport.Conn)
	onData  transport.HandlerFunc
	onClose func(*transport.Conn)
	conns   sync.Map
	opened  chan *watched
}

// spy returns a handler that consumes what onData does, or with nil everything.
func (s *scene) spy(onData transport.HandlerFunc) *spy {
	if onData == nil {
		onData = transport.BaseHandler{}.OnData
	}
	return &spy{s: s, onData: onData, opened: make(chan *watched, 1<<14)}
}

func (h *spy) next() *watched {
	h.s.Helper()
	return looptest.Await(h.s, h.opened)
}

func (h *spy) of(c *transport.Conn) *watched {
	w, _ := h.conns.Load(c)
	return w.(*watched)
}

func (h *spy) OnOpen(c *transport.Conn) {
	w := &watched{Conn: c, s: h.s, ended: make(chan struct{})}
	w.note("open")
	h.conns.Store(c, w)
	h.s.mu.Lock()
	h.s.watched = append(h.s.watched, w)
	h.s.mu.Unlock()
	defer func() { h.opened <- w }()
	if h.onOpen != nil {
		h.onOpen(c)
	}
}

func (h *spy) OnData(c *transport.Conn, data []byte) int {
	w, n := h.of(c), h.onData(c, data)
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := w.events[len(w.events)-1]; last == "eof" || last == "close" {
		h.s.Errorf("data came after %s", last)
	}
	w.consumed = append(w.consumed, data[:max(min(n, len(data)), 0)]...)
	return n
}

func (h *spy) OnWritability(c *transport.Conn, writable bool) {
	if writable {
		h.of(c).note("writable")
	} else {
		h.of(c).note("unwritable")
	}
}

func (h *spy) OnClose(c *transport.Conn, cause error) {
	w := h.of(c)
	w.note("close")
	w.cause = cause
	defer close(w.ended)
	if h.onClose != nil {
		h.onClose(c)
	}
}

// These spies each take over one event, and only note it.
type (
	eofSpy   struct{ *spy }
	idleSpy  struct{ *spy }
	drainSpy struct{ *spy }
)

func (h eofSpy) OnEOF(c *transport.Conn)     { h.of(c).note("eof") }
func (h idleSpy) OnIdle(c *transport.Conn)   { h.of(c).note("idle") }
func (h drainSpy) OnDrain(c *transport.Conn) { h.of(c).note("drain") }
