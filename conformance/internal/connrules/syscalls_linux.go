package connrules

import (
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/transport"
)

var (
	sendCalls = []sys.Call{sys.CallSend, sys.CallSendFile, sys.CallSendDatagrams}
	readCalls = []sys.Call{sys.CallAccept, sys.CallReceive, sys.CallReceiveDatagrams}

	// These make Linux's own system calls fail. Faults/Completion does as much for any backend.
	systemCallRules = []rule{
		{"Faults/SystemCall/EINTR", failingCalls(syscall.EINTR, 1000, sendCalls, readCalls, []sys.Call{sys.CallEpollWait, sys.CallRingEnter})},
		// Reads are left out: the kernel never says EAGAIN while input is waiting.
		{"Faults/SystemCall/EAGAIN", failingCalls(syscall.EAGAIN, 1000, sendCalls, []sys.Call{sys.CallRingEnter})},
		{"Faults/SystemCall/ENOBUFS", failingCalls(syscall.ENOBUFS, 2, sendCalls, readCalls)},
		{"Faults/SystemCall/ENOMEM", failingCalls(syscall.ENOMEM, 2, sendCalls, readCalls, []sys.Call{sys.CallEpollControl, sys.CallRingEnter})},
		{"Faults/SystemCall/CompletionQueueBusy", failingCalls(syscall.EBUSY, 1000, []sys.Call{sys.CallRingEnter})},
		{"Faults/SystemCall/EMFILE", failingCalls(syscall.EMFILE, 2, []sys.Call{sys.CallAccept})},
		{"Faults/SystemCall/BrokenRingLosesNothing", (*scene).trafficSurvivesBrokenRings},
		{"Faults/SystemCall/ResetMetOffTheLoop", (*scene).resetMetOffTheLoop},
	}
)

func (s *scene) usesKernelNetwork() bool {
	_, uses := loopio.Of(s.loop()).Network().(backend.Connector) // which a tap passes on
	return uses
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
		if s.usesKernelNetwork() {
			require.NotZero(s, plan.uses[sys.CallSendFile].Load(), "faults are not being injected")
		}
		if !plan.struck.Load() {
			s.Skip("this backend makes no such call")
		}
	}
}

// The kernel reports a reset to one call only, which may be a goroutine's own send.
func (s *scene) resetMetOffTheLoop() {
	if !s.usesKernelNetwork() {
		s.Skip("this backend makes no such call")
	}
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
