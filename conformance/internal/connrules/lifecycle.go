package connrules

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var lifecycleRules = []rule{
	{"Connections/Lifecycle/OneCloseWithCauseAndState", (*scene).oneClosePerOpen},
	{"Connections/Lifecycle/PanicClosesOneConnection", (*scene).panicClosesOne},
	{"Connections/Lifecycle/ClosedConnAndReusedDescriptor", (*scene).reusedDescriptor},
	{"Connections/Lifecycle/Context", (*scene).connContext},
	{"Bounds/Bound/ConnectionsBypass", (*scene).connectionsBypassBound},
}

func (s *scene) oneClosePerOpen() {
	custom := errors.New("the user's own")
	for _, ending := range []struct {
		end   func(*watched, *farEnd)
		cause error
	}{
		{func(_ *watched, p *farEnd) { p.hangUp() }, io.EOF},
		{func(_ *watched, p *farEnd) { p.reset() }, syscall.ECONNRESET},
		{func(w *watched, _ *farEnd) { w.Abort() }, transport.ErrAborted},
		{func(w *watched, p *farEnd) { _ = w.Close(); p.expectEOF(); p.hangUp() }, net.ErrClosed},
		{func(w *watched, p *farEnd) { _ = w.CloseWithError(custom); p.expectEOF(); p.hangUp() }, custom},
		{func(w *watched, _ *farEnd) { _ = w.Loop().Shutdown(rig.EndedContext()) }, transport.ErrAborted},
	} {
		var state any
		h := s.spy(nil)
		h.onOpen = func(c *transport.Conn) { c.SetState("kept") }
		h.onClose = func(c *transport.Conn) { state = c.State() }
		w, peer := s.pair("tcp", h, transport.Options{})
		assert.False(s, w.Closed())
		ending.end(w, peer)
		w.closesWith(ending.cause)
		assert.Equal(s, "kept", state)
		assert.True(s, w.Closed())
		w.Abort()
		assert.ErrorIs(s, w.Close(), net.ErrClosed)
		assert.ErrorIs(s, w.CloseWrite(), net.ErrClosed)
	}
}

func (s *scene) panicClosesOne() {
	var panics atomic.Int32
	s.config.OnPanic = func(*loop.PanicError) { panics.Add(1) }
	_, bystander := s.pair("tcp", s.spy(echoInput), transport.Options{})
	inOpen, inData := s.spy(nil), s.spy(func(*transport.Conn, []byte) int { panic("in OnData") })
	inOpen.onOpen = func(c *transport.Conn) { panic("in OnOpen") }
	inData.onClose = func(*transport.Conn) { panic("in OnClose") }
	for _, h := range []*spy{inOpen, inData} {
		w, peer := s.pair("unix", h, transport.Options{})
		_ = peer.write([]byte("x")) // it may be closed already
		looptest.Await(s, w.ended)
		require.ErrorAs(s, w.cause, new(*loop.PanicError))
		bystander.ping()
	}
	assert.EqualValues(s, 3, panics.Load())
}

func (s *scene) descriptorOf(w *watched) (descriptor int) {
	looptest.On(s, w.Loop(), func() {
		assert.NoError(s, w.Control(func(fd uintptr) error {
			descriptor = int(fd)
			return nil
		}))
	})
	return descriptor
}

func (s *scene) reusedDescriptor() {
	rig.Descriptors.Need(s)
	h := s.spy(echoInput)
	server := s.listen("tcp", h, transport.Options{})
	// Clients take descriptors from the same table, so it can take a few turns.
	var (
		old  *watched
		peer *farEnd
	)
	for closed := map[int]*watched{}; ; {
		var w *watched
		w, peer = s.join(server, h)
		descriptor := s.descriptorOf(w)
		if old = closed[descriptor]; old != nil {
			break
		}
		closed[descriptor] = w
		peer.hangUp()
		w.closesWith(io.EOF)
	}

	misuse := func() {
		assert.ErrorIs(s, writeError(old.Conn, []byte("stale")), net.ErrClosed)
		assert.ErrorIs(s, old.Close(), net.ErrClosed)
		old.Pause()
		old.Abort()
	}
	misuse()
	s.on(misuse)
	s.on(func() { assert.ErrorIs(s, old.Control(nil), net.ErrClosed) })
	peer.ping()
}

func (s *scene) connContext() {
	early, _ := s.pair("unix", s.spy(nil), transport.Options{})
	late, _ := s.pair("unix", s.spy(nil), transport.Options{})
	ctx := early.Context()
	require.NoError(s, ctx.Err())
	early.Abort()
	looptest.Await(s, ctx.Done())
	assert.ErrorIs(s, context.Cause(ctx), transport.ErrAborted)
	late.Abort()
	late.closesWith(net.ErrClosed)
	assert.ErrorIs(s, context.Cause(late.Context()), transport.ErrAborted)
}

// connectionsBypassBound gives a loop whose queue is full a new connection, and
// then a write and a close.
func (s *scene) connectionsBypassBound() {
	s.config.QueueSize = 1
	g, h := s.group(2), s.spy(nil)
	server := s.listenOn(g, s.address("unix"), h, transport.Config{})
	full := g.Loops()[1] // the first one accepts
	fill := func() (release func()) {
		s.until("the queue is empty", func() bool { return full.Stats().PendingTasks == 0 })
		release = looptest.Block(s, full)
		s.until("the queue is full", func() bool { return errors.Is(full.Execute(func() {}), loop.ErrQueueFull) })
		return release
	}
	release := fill()
	// A loop accepts in order, so once it has opened two, the one between is handed over.
	peers := []*farEnd{s.connect(server.Addr()), s.connect(server.Addr()), s.connect(server.Addr())}
	h.next()
	h.next()
	release()
	w := h.next()
	require.Same(s, full, w.Loop())

	release = fill()
	w.say("last")
	require.NoError(s, w.Close())
	release()
	peers[1].hear("last")
	peers[1].expectEOF()
}
