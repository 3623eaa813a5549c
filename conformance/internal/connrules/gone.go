package connrules

import (
	"os"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

// The long stall limits are for peers that may still be reading. These are not.
var gonePeerRules = slices.Concat(
	across("Connections/Timeouts/ReadWithOutputStuck", (*scene).readTimeoutWithOutputStuck, plainUnix, secureUnix),
	across("Connections/Timeouts/ReadSparesOutputThatMoves", (*scene).readTimeoutSparesDownload, plainUnix, secureUnix),
	[]rule{
		{"Connections/Timeouts/IdleWithOutputStuck", (*scene).idleWithOutputStuck},
		{"Connections/Handshakes/AlertIsNeverRead", (*scene).alertIsNeverRead},
		{"Connections/Shutdown/HandshakeThatNeverBegins", (*scene).handshakeNeverBegins},
	},
)

func (s *scene) readTimeoutWithOutputStuck(m medium) {
	s.freeze()
	w, _ := s.pairOver(m, s.spy(nil), transport.Options{ReadTimeout: 10 * time.Second, KeepReading: true})
	w.send(rig.Payload(overfull))
	s.rests()
	w.passUntilClosed(12 * time.Second)
	w.closesWith(os.ErrDeadlineExceeded)
	assert.ErrorContains(s, w.cause, "read timeout")
}

func (s *scene) readTimeoutSparesDownload(m medium) {
	s.freeze()
	w, peer := s.pairOver(m, s.spy(nil), transport.Options{ReadTimeout: 10 * time.Second, KeepReading: true})
	w.send(rig.Payload(overfull))
	s.readSlowly(peer, rig.Payload(overfull), 4*time.Second)
	peer.expectEOF()
	peer.socket().hangUp()
	w.closesWith(os.ErrDeadlineExceeded)
}

func (s *scene) idleWithOutputStuck() {
	rig.UnixSockets.Need(s)
	s.freeze()
	w, _ := s.pair("unix", s.spy(nil), transport.Options{IdleTimeout: 10 * time.Second, KeepReading: true})
	w.send(rig.Payload(overfull))
	s.rests()
	s.pass(9 * time.Second)
	w.staysOpen()
	w.passUntilClosed(4 * time.Second)
	w.closesWith(os.ErrDeadlineExceeded)
}

func (s *scene) alertIsNeverRead() {
	s.freeze()
	at := s.serve(s.loop(), secureUnix, s.spy(nil), transport.Config{})
	const handshakeRecord, unknownMessage = 22, 99
	require.NoError(s, s.connect(at.Addr()).write([]byte{handshakeRecord, 3, 1, 0, 4, unknownMessage, 0, 0, 0}))
	s.until("the alert is sent", func() bool { return at.Stats().BytesOut > 0 })
	s.until("the connection has closed", func() bool {
		s.pass(10 * time.Millisecond)
		require.Less(s, s.clock.Now(), time.Minute)
		return at.Stats().Conns == 0
	})
}

func (s *scene) handshakeNeverBegins() {
	s.freeze()
	at := s.serve(s.loop(), secureTCP, s.spy(nil), transport.Config{})
	s.connect(at.Addr())
	s.until("the client is accepted", func() bool { return at.Stats().Conns == 1 })
	done := s.shutDown(at)
	looptest.Await(s, at.StopAccepting())
	s.rests()
	s.pass(grace)
	require.NoError(s, done())
}
