package connrules

import (
	"os"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/transport"
)

var timeoutRules = []rule{
	{"Connections/Timeouts/Read", (*scene).readTimeout},
	{"Connections/Timeouts/ReadClockStopsDuringPause", (*scene).readClockStops},
	{"Connections/Timeouts/WriteCountsLackOfProgress", (*scene).writeTimeout},
	{"Connections/Timeouts/WriteByDefaultOnlyWhilePausing", (*scene).defaultWriteTimeout},
	{"Connections/Timeouts/IdleCloses", (*scene).idleCloses},
	{"Connections/Timeouts/IdleHeartbeat", (*scene).idleHeartbeat},
}

func (s *scene) readTimeout() {
	s.freeze()
	w, peer := s.pair("unix", s.spy(nil), transport.Options{ReadTimeout: 10 * time.Second})
	s.pass(9 * time.Second)
	peer.say("input")
	s.pass(9 * time.Second)
	w.say("output does not count")
	s.pass(time.Second)
	w.closesWith(os.ErrDeadlineExceeded)
	peer.hear("output does not count")
	peer.expectEOF()
}

func (s *scene) readClockStops() {
	s.freeze()
	w, _ := s.pair("unix", s.spy(nil), transport.Options{ReadTimeout: 10 * time.Second})
	s.pass(6 * time.Second)
	w.Pause()
	s.pass(time.Hour)
	w.Resume()
	s.pass(3 * time.Second)
	w.staysOpen()
	s.pass(time.Second)
	w.closesWith(os.ErrDeadlineExceeded)
}

func (s *scene) writeTimeout() {
	rig.UnixSockets.Need(s)
	s.freeze()
	w, peer := s.pair("unix", s.spy(nil), transport.Options{WriteTimeout: 10 * time.Second})
	s.pass(time.Hour)
	w.send(rig.Payload(overfull))
	s.readSlowly(peer, rig.Payload(overfull), 9*time.Second)
	s.pass(time.Hour)
	w.send(rig.Payload(overfull))
	s.pass(9 * time.Second)
	w.staysOpen()
	s.pass(time.Second)
	w.closesWith(os.ErrDeadlineExceeded)
}

func (s *scene) defaultWriteTimeout() {
	s.freeze()
	pausing, _ := s.pair("unix", s.spy(nil), transport.Options{})
	_, sink, _, _ := s.relay("unix", transport.Options{})
	dialled, _ := s.dialledPair("unix", s.spy(nil), transport.Options{})
	exempt, _ := s.pair("unix", s.spy(nil), transport.Options{WriteTimeout: -1})
	belowMark, _ := s.pair("unix", s.spy(nil), transport.Options{HighWatermark: overfull})
	for _, w := range []*watched{pausing, sink, dialled, exempt, belowMark} {
		w.send(rig.Payload(overfull))
	}
	s.pass(10*time.Minute - time.Second)
	pausing.staysOpen()
	sink.staysOpen()
	s.pass(time.Second)
	pausing.closesWith(os.ErrDeadlineExceeded)
	sink.closesWith(os.ErrDeadlineExceeded)
	s.pass(time.Hour)
	for _, w := range []*watched{dialled, exempt, belowMark} {
		w.staysOpen()
	}
}

func (s *scene) idleCloses() {
	s.freeze()
	w, peer := s.pair("unix", s.spy(nil), transport.Options{IdleTimeout: 10 * time.Second})
	s.pass(9 * time.Second)
	peer.say("in")
	s.pass(9 * time.Second)
	w.say("out")
	s.pass(9 * time.Second)
	w.staysOpen()
	s.pass(time.Second)
	w.closesWith(os.ErrDeadlineExceeded)
	peer.hear("out")
	peer.expectEOF()
}

func (s *scene) idleHeartbeat() {
	s.freeze()
	w, _ := s.pair("unix", idleSpy{s.spy(nil)}, transport.Options{IdleTimeout: 10 * time.Second})
	for beats := range 3 {
		s.pass(9 * time.Second)
		require.Equal(s, beats, w.count("idle"))
		s.pass(time.Second)
		require.Equal(s, beats+1, w.count("idle"))
	}
	w.staysOpen()
}
