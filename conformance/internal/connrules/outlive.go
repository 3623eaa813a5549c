package connrules

import (
	"errors"
	"net"
	"slices"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

var outliveRules = slices.Concat(
	across("Connections/InputOutlivesOutput/AnswerToAnUpload", (*scene).answerToUpload, everyMedium...),
	across("Connections/InputOutlivesOutput/LinesOfAPeerThatLeft", (*scene).linesOfPeerThatLeft, everyMedium...),
	across("Connections/InputOutlivesOutput/InputBehindBackpressure", (*scene).inputBehindBackpressure, everyMedium...),
	across("Connections/InputOutlivesOutput/KeptInputPrecedesAReset", (*scene).keptPrecedesReset, plainTCP, secureTCP),
	across("Connections/InputOutlivesOutput/WaitingWriterIsTold", (*scene).waitingWriterIsTold, plainTCP, secureUnix),
	across("Connections/InputOutlivesOutput/CloseDoesNotWaitForIt", (*scene).closeAfterFailedWrite, plainTCP, plainUnix),
)

// closesBroken awaits a close for a peer that has gone, by either of the kernel's names.
func (w *watched) closesBroken() {
	w.s.Helper()
	looptest.Await(w.s, w.ended)
	require.True(w.s, errors.Is(w.cause, syscall.ECONNRESET) || errors.Is(w.cause, syscall.EPIPE), "the cause is %v", w.cause)
}

// leave closes at once, which resets a TCP stream.
func (p *farEnd) leave() error {
	socket := p.socket()
	if tcp, ok := socket.halfCloser.(interface{ SetLinger(int) error }); ok {
		return errors.Join(tcp.SetLinger(0), socket.Close())
	}
	return socket.Close()
}

func (s *scene) answerToUpload(m medium) {
	for _, onLoop := range []bool{true, false} {
		w, peer := s.dialledOver(m, s.spy(nil))
		upload := func() {
			assert.NoError(s, peer.write([]byte("too large")))
			assert.NoError(s, peer.leave())
			_ = writeError(w.Conn, rig.Payload(mib)) // it may fail at once, or later
		}
		if onLoop {
			s.on(upload)
		} else {
			release := looptest.Block(s, s.loop())
			upload()
			release()
		}
		w.closesBroken()
		assert.Equal(s, "too large", string(w.taken()))
	}
}

func (s *scene) linesOfPeerThatLeft(m medium) {
	w, peer := s.pairOver(m, s.spy(takeLineAndPause), transport.Options{})
	peer.say("1\n2\n")
	w.awaitInput([]byte("1\n"))
	s.settle()
	peer.say("3\n4\n") // which stay in the kernel
	peer.hangUp()
	for range 4 {
		_ = writeError(w.Conn, []byte("answer")) // the later ones fail
		s.rests()
		w.Resume()
		s.settle()
	}
	w.closesBroken()
	assert.Equal(s, "1\n2\n3\n4\n", string(w.taken()))
}

func (s *scene) inputBehindBackpressure(m medium) {
	w, peer := s.pairOver(m, s.spy(nil), transport.Options{})
	require.NoError(s, w.WriteShared(rig.Payload(rig.HugePayload())))
	w.await("unwritable")
	s.settle()
	peer.say("last words")
	require.NoError(s, peer.leave())
	w.closesBroken()
	assert.Equal(s, "last words", string(w.taken()))
}

func (s *scene) keptPrecedesReset(m medium) {
	rig.Resets.Need(s)
	w, peer := s.pairOver(m, eofSpy{s.spy(takeLineAndPause)}, transport.Options{})
	release := looptest.Block(s, s.loop())
	peer.say("1\n2\n")
	require.NoError(s, peer.leave())
	release()
	w.awaitInput([]byte("1\n"))
	s.rests()
	w.Resume()
	w.awaitInput([]byte("1\n2\n"))
	w.Resume()
	w.closesWith(syscall.ECONNRESET)
	assert.Zero(s, w.count("eof"), "a reset passed for the end of the stream")
}

func (s *scene) closeAfterFailedWrite(m medium) {
	w, peer := s.pairOver(m, s.spy(nil), transport.Options{})
	w.Pause()
	s.settle()
	peer.say("unwanted")
	require.NoError(s, peer.leave())
	w.say("lost")
	s.rests()
	_ = w.Close() // it may have ended already
	w.closesBroken()
	assert.Empty(s, w.taken())
}

// The pause puts the close off, so a writer must not be left waiting for that.
func (s *scene) waitingWriterIsTold(m medium) {
	w, peer := s.pairOver(m, s.spy(nil), transport.Options{})
	w.Pause()
	require.NoError(s, w.WriteShared(rig.Payload(rig.HugePayload())))
	w.await("unwritable")
	ctx := looptest.Context(s)
	waiting := s.background(func() error { return w.WriteWait(ctx, rig.Payload(1)) })
	peer.say("last words")
	require.NoError(s, peer.leave())
	assert.ErrorIs(s, waiting(), net.ErrClosed)
	w.await("writable")
	assert.True(s, w.Closing())
	w.Resume()
	w.closesBroken()
	assert.Equal(s, "last words", string(w.taken()))
}
