package connrules

import (
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/backend"
)

// A faultPlan fails every other use of some calls or operations, up to most times each.
type faultPlan[K ~uint8] struct {
	targets []K
	most    int64
	uses    [1 << 8]atomic.Int64
	struck  atomic.Bool
}

func (p *faultPlan[K]) strikes(key K) bool {
	n := p.uses[key].Add(1)
	if !slices.Contains(p.targets, key) || n%2 == 0 || n > 2*p.most {
		return false
	}
	p.struck.Store(true)
	return true
}

// A faultyBackend completes operations with errno instead of starting them. If that
// is zero, it cuts sends short.
type faultyBackend struct {
	backend.Backend
	plan          *faultPlan[backend.Op]
	errno         syscall.Errno
	starts, sends []backend.Event
}

func (b *faultyBackend) Start(op backend.Op, s backend.Socket) {
	if b.plan.strikes(op) {
		b.starts = append(b.starts, backend.Event{Slot: s.Slot, Op: op, Err: b.errno})
	} else {
		b.Backend.Start(op, s)
	}
}

func (b *faultyBackend) Send(s backend.Socket, parts [][]byte) {
	switch {
	case !b.plan.strikes(backend.Send):
		b.Backend.Send(s, parts)
	case b.errno == 0:
		b.Backend.Send(s, [][]byte{parts[0][:len(parts[0])/3+1]})
	default:
		b.sends = append(b.sends, backend.Event{Slot: s.Slot, Op: backend.Send, Err: b.errno})
	}
}

func (b *faultyBackend) Wait(timeout time.Duration) (backend.Outcome, error) {
	if len(b.starts) == 0 {
		return b.Backend.Wait(timeout)
	}
	_, err := b.Backend.Wait(0)
	return backend.Ready, err
}

func (b *faultyBackend) Process(deliver backend.Deliver) {
	deliverFaults(&b.starts, deliver)
	b.Backend.Process(deliver)
}

func (b *faultyBackend) Flush(deliver backend.Deliver) error {
	deliverFaults(&b.sends, deliver)
	return b.Backend.Flush(deliver)
}

func deliverFaults(queue *[]backend.Event, deliver backend.Deliver) {
	events := *queue
	*queue = nil
	for i := range events {
		deliver(&events[i])
	}
}
