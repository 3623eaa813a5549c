package connrules

import (
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/transport"
)

var lookRules = slices.Concat(
	across("Connections/Timeouts/ReadLooksForInput", looksForInput(transport.Options{ReadTimeout: time.Second}), plainUnix, secureUnix, plainTCP),
	across("Connections/Timeouts/IdleLooksForInput", looksForInput(transport.Options{IdleTimeout: time.Second}), plainUnix),
	across("Connections/Timeouts/IdleLooksForOutputTaken", (*scene).idleLooksForOutput, plainUnix, secureUnix),
)

// looksForInput has the process stand still at each point of a round, while input
// arrives and the timeout passes.
func looksForInput(options transport.Options) func(*scene, medium) {
	return func(s *scene, m medium) {
		s.freeze()
		var afterWait, beforeProcess, beforeFlush atomic.Pointer[func()]
		reach := func(point *atomic.Pointer[func()]) {
			if stall := point.Swap(nil); stall != nil {
				(*stall)()
			}
		}
		s.tap.Wait = func(inner backend.Backend, timeout time.Duration) (backend.Outcome, error) {
			defer reach(&afterWait)
			return inner.Wait(timeout)
		}
		s.tap.OnProcess = func() { reach(&beforeProcess) }
		s.tap.OnFlush = func() { reach(&beforeFlush) }
		_, bystander := s.pair("unix", s.spy(echoInput), transport.Options{})
		w, peer := s.pairOver(m, s.spy(echoInput), options)
		stall := func() {
			assert.NoError(s, peer.write([]byte("waiting")))
			s.clock.Advance(1500 * time.Millisecond)
		}
		for _, point := range []*atomic.Pointer[func()]{&afterWait, &beforeProcess, &beforeFlush} {
			s.rests()
			point.Store(&stall)
			bystander.ping()
			peer.hear("waiting")
			w.staysOpen()
		}
		w.passUntilClosed(5 * time.Second)
		w.closesWith(os.ErrDeadlineExceeded)
	}
}

func (s *scene) idleLooksForOutput(m medium) {
	s.freeze()
	w, peer := s.pairOver(m, idleSpy{s.spy(nil)}, transport.Options{IdleTimeout: 10 * time.Second, Socket: roomySender})
	data := rig.Payload(300 * kib)
	w.send(data)
	s.rests()
	require.Zero(s, w.Unsent(), "the kernel should hold it all")
	s.readSlowly(peer, data, 9*time.Second)
	require.Zero(s, w.count("idle"))
	s.pass(10 * time.Second)
	s.pass(10 * time.Second)
	require.NotZero(s, w.count("idle"))
}
