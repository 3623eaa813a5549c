package connrules

import (
	"net"
	"runtime"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/transport"
)

var (
	faultRules = []rule{
		{"Faults/Completion/ShortWrites", failingCompletions(0, 1000, backend.Send)},
		{"Faults/Completion/EINTR", failingCompletions(syscall.EINTR, 1000, everyOp...)},
		{"Faults/Completion/EAGAIN", failingCompletions(syscall.EAGAIN, 1000, backend.Send)},
		{"Faults/Completion/ENOBUFS", failingCompletions(syscall.ENOBUFS, 2, everyOp...)},
		{"Faults/Completion/ENOMEM", failingCompletions(syscall.ENOMEM, 2, everyOp...)},
		{"Faults/Completion/FatalErrorClosesOneConnection", (*scene).fatalSend},
		{"Faults/Completion/BrokenBackendIsRebuilt", (*scene).trafficSurvivesRebuilds},
	}

	everyOp = []backend.Op{backend.Receive, backend.Readable, backend.Writable, backend.Send}
)

// hurry starts the loop on a clock that moves with each round, so that the waits
// after a shortage cost no time.
func (s *scene) hurry() {
	s.freeze()
	var tick func()
	l := s.loop()
	tick = func() {
		s.clock.Advance(sceneTick)
		runtime.Gosched()
		_ = l.ExecuteTail(tick) // until the loop shuts down
	}
	require.NoError(s, l.ExecuteTail(tick))
}

// everyKindOfTraffic accepts, echoes, sends a file, closes and exchanges datagrams.
func (s *scene) everyKindOfTraffic() {
	const forever = 1000 * time.Hour
	file := s.tempFile(rig.Payload(overfull))
	for _, network := range rig.StreamNetworks() {
		w, peer := s.pair(network, s.spy(echoInput), transport.Options{WriteTimeout: forever, CloseTimeout: forever})
		peer.echoes(rig.Payload(overfull))
		require.NoError(s, w.SendFile(file, 0, overfull))
		w.say("end")
		require.NoError(s, w.Close())
		peer.expect(rig.Payload(overfull))
		peer.hear("end")
		peer.expectEOF()
		peer.hangUp()
		w.closesWith(net.ErrClosed)
	}
	if rig.UDP.Present() {
		s.datagramsReturn("127.0.0.1:0", "127.0.0.1", 0, 1, 2000)
	}
}

func failingCompletions(errno syscall.Errno, most int64, ops ...backend.Op) func(*scene) {
	return func(s *scene) {
		plan := s.failCompletions(errno, most, ops...)
		s.hurry()
		s.everyKindOfTraffic()
		assert.True(s, plan.struck.Load())
	}
}

func (s *scene) failCompletions(errno syscall.Errno, most int64, ops ...backend.Op) *faultPlan[backend.Op] {
	plan := &faultPlan[backend.Op]{targets: ops, most: most}
	s.wrapBackend(func(inner backend.Backend) backend.Backend {
		return &faultyBackend{Backend: inner, plan: plan, errno: errno}
	})
	return plan
}

func (s *scene) fatalSend() {
	s.failCompletions(syscall.ETIMEDOUT, 1, backend.Send)
	h := s.spy(echoInput)
	server := s.listen("tcp", h, transport.Options{})
	w, peer := s.join(server, h)
	_, bystander := s.join(server, h)
	w.say("lost")
	w.closesWith(syscall.ETIMEDOUT)
	peer.expectReset()
	bystander.ping()
}

func (s *scene) trafficSurvivesRebuilds() {
	ready := 0
	s.tap.Wait = func(inner backend.Backend, timeout time.Duration) (backend.Outcome, error) {
		outcome, err := inner.Wait(timeout)
		if outcome == backend.Ready {
			if ready++; ready%5 == 0 {
				err = syscall.EIO
			}
		}
		return outcome, err
	}
	s.hurry()
	s.everyKindOfTraffic()
	assert.NotZero(s, s.loop().Stats().Rebuilds)
}
