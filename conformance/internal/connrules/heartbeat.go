package connrules

import (
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

var heartbeatRules = []rule{
	{"Connections/Heartbeats/ListenerInABusyRoomIsPinged", (*scene).listenerIsPinged},
	{"Connections/Heartbeats/WriteIdleIgnoresInput", (*scene).writeIdleIgnoresInput},
	{"Connections/Heartbeats/ReadIdleSparesAPause", (*scene).readIdleSparesAPause},
	{"Connections/Heartbeats/LatePingStillGetsItsAnswer", (*scene).latePing},
	{"Connections/Heartbeats/PingBehindADownload", (*scene).pingBehindDownload},
	{"Connections/Deadline/InputDoesNotResetIt", (*scene).deadlineIgnoresInput},
	{"Connections/Deadline/IsReplacedAndCleared", (*scene).deadlineIsReplaced},
	{"Connections/Deadline/EndsAPausedConnection", (*scene).deadlineWhilePaused},
	{"Connections/Pauses/Compose", (*scene).pausesCompose},
	{"Connections/Pauses/ComposeWithBackpressure", (*scene).pausesAndBackpressure},
	{"Connections/Pauses/FromManyGoroutines", (*scene).pausesRace},
	{"Connections/CloseWhenDone/AwaitsHolds", (*scene).closeWhenDone},
}

type heartbeatSpy struct{ *spy }

func (h heartbeatSpy) OnReadIdle(c *transport.Conn)  { h.of(c).note("read idle") }
func (h heartbeatSpy) OnWriteIdle(c *transport.Conn) { h.of(c).note("write idle") }

func (s *scene) listenerIsPinged() {
	s.freeze()
	w, peer := s.pair("unix", heartbeatSpy{s.spy(nil)}, heartbeat)
	var room transport.Group
	room.Join(w.Conn)
	chatter := func(seconds int) {
		for range seconds {
			require.NoError(s, room.Broadcast([]byte("chatter")))
			peer.hear("chatter")
			s.pass(time.Second)
		}
	}
	for pings := range 4 {
		chatter(9)
		require.Equal(s, pings, w.count("read idle"))
		chatter(1)
		require.Equal(s, pings+1, w.count("read idle"))
		peer.say("pong")
	}
	chatter(30)
	assert.Equal(s, 6, w.count("read idle"))
	w.closesWith(os.ErrDeadlineExceeded)
}

var heartbeat = transport.Options{ReadIdle: 10 * time.Second, ReadTimeout: 30 * time.Second}

func (s *scene) latePing() {
	s.freeze()
	w, _ := s.pair("unix", heartbeatSpy{s.spy(nil)}, heartbeat)
	s.pass(time.Hour) // as if the process had been stopped
	require.Equal(s, 1, w.count("read idle"))
	s.pass(19 * time.Second)
	w.staysOpen()
	s.pass(time.Second)
	w.closesWith(os.ErrDeadlineExceeded)
}

func (s *scene) pingBehindDownload() {
	s.freeze()
	w, peer := s.pair("unix", heartbeatSpy{s.spy(nil)}, transport.Options{ReadIdle: heartbeat.ReadIdle, ReadTimeout: heartbeat.ReadTimeout, KeepReading: true})
	w.send(rig.Payload(2 * mib))
	for chunk := range slices.Chunk(rig.Payload(2*mib), 256*kib) {
		s.pass(11 * time.Second)
		peer.expect(chunk)
	}
	w.staysOpen()
	for range 7 {
		s.pass(10 * time.Second)
	}
	w.closesWith(os.ErrDeadlineExceeded)
}

func (s *scene) writeIdleIgnoresInput() {
	s.freeze()
	w, peer := s.pair("unix", heartbeatSpy{s.spy(nil)}, transport.Options{WriteIdle: 10 * time.Second})
	s.pass(9 * time.Second)
	w.send(rig.Payload(32 * kib)) // large enough to be sent from this goroutine
	s.pass(9 * time.Second)
	peer.say("input")
	s.settle()
	require.Zero(s, w.count("write idle"))
	s.pass(time.Second)
	require.Equal(s, 1, w.count("write idle"))
	s.pass(10 * time.Second)
	require.Equal(s, 2, w.count("write idle"))
	w.staysOpen()
}

func (s *scene) readIdleSparesAPause() {
	s.freeze()
	w, _ := s.pair("unix", heartbeatSpy{s.spy(nil)}, transport.Options{ReadIdle: 10 * time.Second})
	s.pass(6 * time.Second)
	resume := w.Suspend()
	s.pass(time.Hour)
	resume()
	s.pass(3 * time.Second)
	require.Zero(s, w.count("read idle"))
	s.pass(time.Second)
	require.Equal(s, 1, w.count("read idle"))
}

func (s *scene) deadlineIgnoresInput() {
	s.freeze()
	h := s.spy(echoInput)
	h.onOpen = func(c *transport.Conn) { c.CloseAfter(5*time.Second, nil) }
	w, peer := s.pair("unix", h, transport.Options{})
	for range 5 {
		peer.ping()
		s.pass(time.Second)
	}
	peer.expectEOF()
	peer.hangUp()
	w.closesWith(os.ErrDeadlineExceeded)
}

func (s *scene) deadlineIsReplaced() {
	s.freeze()
	w, peer := s.pair("unix", s.spy(nil), transport.Options{})
	late := errors.New("too late")
	w.CloseAfter(time.Second, nil)
	w.CloseAfter(time.Minute, nil)
	s.pass(59 * time.Second)
	w.CloseAfter(0, nil)
	s.pass(time.Hour)
	w.CloseAfter(time.Hour, nil)
	w.staysOpen()
	w.CloseAfter(time.Second, late)
	w.send(rig.Payload(overfull))
	s.pass(time.Second)
	peer.expect(rig.Payload(overfull))
	peer.expectEOF()
	peer.hangUp()
	w.closesWith(late)
}

func (s *scene) deadlineWhilePaused() {
	s.freeze()
	w, peer := s.pair("unix", s.spy(nil), transport.Options{})
	w.Suspend()
	w.CloseAfter(time.Second, nil)
	peer.say("never seen")
	s.pass(time.Second)
	peer.expectEOF()
	w.passUntilClosed(2 * time.Second)
	w.closesWith(os.ErrDeadlineExceeded)
	assert.Empty(s, w.taken())
}

func (s *scene) pausesCompose() {
	for last := range 3 {
		w, peer := s.pair("unix", s.spy(nil), transport.Options{})
		w.Pause()
		resumes := []func(){w.Resume, w.Suspend(), w.Suspend()}
		peer.say("input")
		peer.finish()
		for i, resume := range resumes {
			if i != last {
				resume()
				resume()
			}
		}
		w.staysOpen()
		require.Empty(s, w.taken())
		resumes[last]()
		w.awaitInput([]byte("input"))
		w.closesWith(io.EOF)
	}
}

func (s *scene) pausesAndBackpressure() {
	w, peer := s.pair("unix", s.spy(nil), transport.Options{})
	resume := w.Suspend()
	w.send(rig.Payload(overfull))
	peer.say("input")
	resume()
	s.settle()
	require.Empty(s, w.taken(), "a resume has ended the output's pause")
	resume = w.Suspend()
	peer.expect(rig.Payload(overfull))
	s.settle()
	require.Empty(s, w.taken(), "the output has ended a suspension")
	resume()
	w.awaitInput([]byte("input"))
}

func (s *scene) pausesRace() {
	w, peer := s.pair("unix", s.spy(echoInput), transport.Options{})
	var waits []func() error
	for range 4 {
		waits = append(waits, s.background(func() error {
			for range 2000 {
				w.Suspend()()
			}
			return nil
		}))
	}
	peer.echoes(rig.Payload(4 * mib))
	for _, wait := range waits {
		require.NoError(s, wait())
	}
	peer.ping()
}

type goodbyeSpy struct{ *spy }

func (h goodbyeSpy) OnDrain(c *transport.Conn) {
	assert.NoError(h.s, writeError(c, []byte("goodbye")))
	c.CloseWhenDone()
}

func (s *scene) closeWhenDone() {
	h := s.spy(echoInput)
	server := s.listen("unix", goodbyeSpy{h}, transport.Options{})
	w, peer := s.join(server, h)
	peer.ping()
	release := w.Hold()
	stopped := s.background(func() error { return server.Shutdown(looptest.Context(s)) })
	peer.hear("goodbye")
	s.settle()
	w.say("a late reply")
	release()
	peer.hear("a late reply")
	peer.expectEOF()
	peer.hangUp()
	w.closesWith(transport.ErrShutdown)
	require.NoError(s, stopped())
}
