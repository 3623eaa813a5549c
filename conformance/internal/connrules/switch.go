package connrules

import (
	"io"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/internal/race"
	"github.com/fairloop/fairloop/transport"
)

var switchRules = []rule{
	{"Connections/SetHandler/GetsTheRestOfTheRead", (*scene).switchInsideARead},
	{"Connections/SetHandler/GetsKeptAndUnreadInput", (*scene).switchWithKeptInput},
	{"Connections/SetHandler/HearsOfEOFAndShutdown", (*scene).switchAfterTheEnd},
	{"Connections/SetHandler/DropsTransientKeys", (*scene).switchDropsTransientKeys},
	{"Connections/Identity/ListIDsAndCounts", (*scene).listAndCounts},
	{"Connections/Identity/LoopOnlyMethodsOffTheLoop", (*scene).loopOnlyMethods},
}

// A successor takes over from a spy, and goes on noting in its record.
type successor struct {
	*spy
	transport.HandlerFunc
}

func (h successor) OnOpen(*transport.Conn)                    { h.s.Error("a new handler got OnOpen") }
func (h successor) OnData(c *transport.Conn, data []byte) int { return h.HandlerFunc(c, data) }
func (h successor) OnEOF(c *transport.Conn)                   { h.of(c).note("eof again") }
func (h successor) OnDrain(c *transport.Conn)                 { h.of(c).note("drain again") }
func (h successor) OnClose(c *transport.Conn, cause error)    { h.spy.OnClose(c, cause) }

// The old handler consumes a line, or only looks at it, as one that sniffs a protocol does.
func (s *scene) switchInsideARead() {
	for consumed, want := range map[int]string{0: "switch\nrest", len("switch\n"): "rest"} {
		var h *spy
		h = s.spy(func(c *transport.Conn, _ []byte) int {
			c.SetHandler(successor{h, echoInput})
			return consumed
		})
		_, peer := s.pair("unix", h, transport.Options{})
		peer.say("switch\nrest")
		peer.hear(want)
		peer.ping()
	}
}

func (s *scene) switchWithKeptInput() {
	h := s.spy(takeLine)
	w, peer := s.pair("unix", h, transport.Options{})
	peer.say("line\nkept")
	w.awaitInput([]byte("line\n"))
	resume := w.Suspend()
	s.on(func() {
		w.Unread([]byte("ahead, "))
		w.SetHandler(successor{h, echoInput})
	})
	s.settle()
	arrived, _ := peer.collect()
	assert.Empty(s, arrived, "the pause outlasts the handler")
	resume()
	peer.hear("ahead, kept")
}

func (s *scene) switchAfterTheEnd() {
	s.freeze()
	h := s.spy(takeLine)
	server := s.listen("unix", eofSpy{h}, transport.Options{})
	w, peer := s.join(server, h)
	defer w.Hold()()
	peer.say("kept")
	peer.finish()
	w.await("eof")
	stopped := s.background(func() error { return server.Shutdown(looptest.Context(s)) })
	s.until("the connection drains", w.Closing)
	s.on(func() { w.SetHandler(successor{h, echoInput}) })
	w.await("eof again")
	w.await("drain again")
	require.NoError(s, w.Close())
	peer.hear("kept")
	peer.expectEOF()
	require.NoError(s, stopped())
	assert.Equal(s, []string{"open", "eof", "eof again", "drain again", "close"}, w.history())
}

func (s *scene) switchDropsTransientKeys() {
	h := s.spy(nil)
	w, _ := s.pair("unix", h, transport.Options{})
	other, _ := s.pair("unix", h, transport.Options{})
	lasting, transient := &transport.Key[int]{}, &transport.Key[int]{Transient: true}
	s.on(func() {
		lasting.Set(w.Conn, 1)
		transient.Set(w.Conn, 2)
	})
	assert.Equal(s, []int{1, 2, 0}, []int{lasting.Get(w.Conn), transient.Get(w.Conn), lasting.Get(other.Conn)})
	s.on(func() { w.SetHandler(h) })
	assert.Equal(s, []int{1, 0}, []int{lasting.Get(w.Conn), transient.Get(w.Conn)})
}

func (s *scene) listAndCounts() {
	h := s.spy(echoInput)
	server := s.listenOn(s.group(2), s.address("unix"), h, transport.Config{})
	listed := func() (ids []uint64) {
		for c := range server.Conns() {
			ids = append(ids, c.ID())
		}
		return ids
	}
	first, peer := s.join(server, h)
	second, _ := s.join(server, h)
	assert.NotEqual(s, first.ID(), second.ID())
	assert.ElementsMatch(s, []uint64{first.ID(), second.ID()}, listed())

	peer.echoes(rig.Payload(overfull))
	first.send(rig.Payload(100 * kib))
	peer.expect(rig.Payload(100 * kib))
	assert.False(s, first.Closing())
	require.NoError(s, first.CloseWithError(io.ErrNoProgress))
	assert.True(s, first.Closing())
	peer.expectEOF()
	peer.hangUp()
	first.closesWith(io.ErrNoProgress)
	assert.Equal(s, []uint64{overfull, overfull + 100*kib}, []uint64{first.BytesIn(), first.BytesOut()})
	assert.Equal(s, []uint64{second.ID()}, listed())
}

func (s *scene) loopOnlyMethods() {
	h := s.spy(echoInput)
	w, peer := s.pair("unix", h, transport.Options{})
	elsewhere := looptest.Start(s, s.config)
	for name, call := range map[string]func(){
		"SetState":   func() { w.SetState(nil) },
		"SetHandler": func() { w.SetHandler(h) },
		"Unread":     func() { w.Unread(nil) },
		"Unconsumed": func() { w.Unconsumed() },
		"StartTLS":   func() { _ = w.StartTLS(transport.TLSServer, nil, nil) },
		"Key.Set":    func() { new(transport.Key[int]).Set(w.Conn, 1) },
	} {
		if s.on(call); race.Enabled { // other builds do not pay for the check
			message := "transport: " + name + " was called off the connection's loop"
			assert.PanicsWithValue(s, message, call)
			looptest.On(s, elsewhere, func() { assert.PanicsWithValue(s, message, call) })
		}
	}
	peer.ping()
}
