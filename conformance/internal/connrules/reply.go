package connrules

import (
	"io"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

var replyRules = []rule{
	{"Connections/Replies/LeaveTheLoopAsleep", overBoth((*scene).replyLeavesLoopAsleep)},
	{"Connections/Replies/FurtherWritesShareTheLoop", (*scene).furtherWritesShareLoop},
	{"Connections/Replies/ReleaseBeforeEOF", (*scene).releaseBeforeEOF},
	{"Connections/Replies/ASmallOneEndsTheGraceOfAShutdown", func(s *scene) { s.replyEndsGrace(3) }},
	{"Connections/Replies/SoDoesALargeOne", func(s *scene) { s.replyEndsGrace(16 * kib) }},
}

// asked returns a connection that has served one request, and whose handler has left the next
// unanswered. The loop is asleep.
func (s *scene) asked(server *transport.Server, h spying) (*watched, *farEnd) {
	w, peer := s.join(server, h)
	peer.say("1")
	w.awaitInput([]byte("1"))
	w.say("one")
	peer.hear("one")
	s.rests()
	peer.say("2")
	w.awaitInput([]byte("12"))
	s.rests()
	return w, peer
}

func (s *scene) replyLeavesLoopAsleep(network string) {
	h := s.spy(nil)
	w, peer := s.asked(s.listen(network, h, transport.Options{}), h)
	wakes, release := s.tap.Wakes.Load(), w.Hold()
	_, err := w.Writev([]byte("t"), []byte("wo"))
	require.NoError(s, err)
	release()
	assert.Equal(s, wakes, s.tap.Wakes.Load())
	peer.hear("two")
	assert.Equal(s, uint64(len("onetwo")), w.BytesOut())
}

func (s *scene) furtherWritesShareLoop() {
	h := s.spy(nil)
	w, peer := s.asked(s.listen("tcp", h, transport.Options{}), h)
	wakes := s.tap.Wakes.Load()
	w.say("two")
	w.say(" and more")
	peer.hear("two and more")
	assert.Greater(s, s.tap.Wakes.Load(), wakes)
}

func (s *scene) releaseBeforeEOF() {
	h := s.spy(nil)
	w, peer := s.asked(s.listen("tcp", h, transport.Options{}), h)
	w.Hold()()
	peer.finish()
	w.closesWith(io.EOF)
}

// replyEndsGrace runs on a clock that stands still, so only the reply can end the wait for it.
func (s *scene) replyEndsGrace(size int) {
	s.freeze()
	h := s.spy(nil)
	server := s.listen("unix", h, transport.Options{})
	w, peer := s.join(server, h)
	peer.say("1")
	w.awaitInput([]byte("1"))
	s.rests()
	w.send(rig.Payload(size))
	peer.expect(rig.Payload(size))
	wait := s.background(func() error { return server.Shutdown(looptest.Context(s)) })
	peer.expectEOF()
	peer.hangUp()
	require.NoError(s, wait())
}
