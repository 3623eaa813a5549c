package connrules

import (
	"sync/atomic"
	"syscall"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/sys"
)

var spliceRules = []rule{
	{"Connections/Forward/UrgentDataIsNoEnd", (*scene).forwardPastUrgentData},
	{"Connections/Forward/CallsFailForAWhile", (*scene).forwardThroughFaults},
	{"Connections/Forward/SpliceIsForbidden", (*scene).forwardWithoutSplice},
}

func (s *scene) forwardPastUrgentData() {
	t := s.tunnel(plainTCP).heavy()
	t.client.carries(rig.Payload(mib), t.upstream)
	resume := t.in.Suspend()
	t.client.say("before")
	t.client.sayUrgently("!")
	t.client.say("after")
	t.client.finish()
	resume()
	t.upstream.hear("beforeafter")
	t.upstream.expectEOF()
	s.rests()
}

func (s *scene) forwardThroughFaults() {
	t := s.tunnel(plainTCP).heavy()
	var calls atomic.Int64
	defer sys.InjectFaults(func(call sys.Call) syscall.Errno {
		if call != sys.CallSplice {
			return 0
		}
		return map[int64]syscall.Errno{2: syscall.EINTR, 5: syscall.ENOMEM}[calls.Add(1)%7]
	})()
	t.client.carries(rig.Payload(8*mib), t.upstream)
}

func (s *scene) forwardWithoutSplice() {
	defer sys.InjectFaults(func(call sys.Call) syscall.Errno {
		return map[sys.Call]syscall.Errno{sys.CallSplice: syscall.EPERM}[call]
	})()
	s.tunnel(plainTCP).heavy()
}
