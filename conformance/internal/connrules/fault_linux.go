package connrules

import (
	"net"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/transport"
)

var (
	sendCalls = []sys.Call{sys.CallSend, sys.CallSendFile, sys.CallSendDatagrams}
	readCalls = []sys.Call{sys.CallAccept, sys.CallReceive, sys.CallReceiveDatagrams}

	faultRules = []rule{
		{"Faults/SystemCall/EINTR", failingCalls(syscall.EINTR, 1000, sendCalls, readCalls, []sys.Call{sys.CallEpollWait, sys.CallRingEnter})},
		// Reads are left out: the kernel never says EAGAIN while input is waiting.
		{"Faults/SystemCall/EAGAIN", failingCalls(syscall.EAGAIN, 1000, sendCalls, []sys.Call{sys.CallRingEnter})},
		{"Faults/SystemCall/ENOBUFS", failingCalls(syscall.ENOBUFS, 2, sendCalls, readCalls)},
		{"Faults/SystemCall/ENOMEM", failingCalls(syscall.ENOMEM, 2, sendCalls, readCalls, []sys.Call{sys.CallEpollControl, sys.CallRingEnter})},
		{"Faults/SystemCall/CompletionQueueBusy", failingCalls(syscall.EBUSY, 1000, []sys.Call{sys.CallRingEnter})},
		{"Faults/SystemCall/EMFILE", failingCalls(syscall.EMFILE, 2, []sys.Call{sys.CallAccept})},
		{"Faults/SystemCall/BrokenRingLosesNothing", (*scene).trafficSurvivesBrokenRings},
		{"Faults/SystemCall/ResetMetOffTheLoop", (*scene).resetMetOffTheLoop},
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
	for _, network := range []string{"unix", "tcp"} {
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
	s.datagramsReturn("127.0.0.1:0", "127.0.0.1", 0, 1, 2000)
}

func failingCalls(errno syscall.Errno, most int64, calls ...[]sys.Call) func(*scene) {
	return func(s *scene) {
		plan := &faultPlan[sys.Call]{targets: slices.Concat(calls...), most: most}
		s.hurry() // first, since a loop that cannot start is another matter
		defer sys.InjectFaults(func(call sys.Call) syscall.Errno {
			if plan.strikes(call) {
				return errno
			}
			return 0
		})()
		s.everyKindOfTraffic()
		require.NotZero(s, plan.uses[sys.CallSendFile].Load(), "faults are not being injected") // the transport's own call
		if !plan.struck.Load() {
			s.Skip("this backend makes no such call")
		}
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

// The kernel reports a reset to one call only, which may be a goroutine's own send.
func (s *scene) resetMetOffTheLoop() {
	w, peer := s.pair("tcp", s.spy(nil), transport.Options{})
	var reported atomic.Bool
	defer sys.InjectFaults(func(call sys.Call) syscall.Errno {
		if call == sys.CallSend && !reported.Swap(true) {
			return syscall.ECONNRESET
		}
		return 0
	})()
	w.say(string(rig.Payload(32 * kib)))
	w.closesWith(syscall.ECONNRESET)
	peer.expectReset()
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

func (s *scene) trafficSurvivesBrokenRings() {
	var enters atomic.Int64
	s.hurry()
	defer sys.InjectFaults(func(call sys.Call) syscall.Errno {
		if call == sys.CallRingEnter && enters.Add(1)%7 == 0 {
			return syscall.EPERM
		}
		return 0
	})()
	s.everyKindOfTraffic()
	if enters.Load() == 0 {
		s.Skip("this backend makes no such call")
	}
	assert.NotZero(s, s.loop().Stats().Rebuilds)
}
