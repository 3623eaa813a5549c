package portable

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/fairloop/fairloop/backend"
)

// A notice says that a socket was ready, some time after it had been read this often.
type notice struct {
	socket    *socket
	direction direction
	reads     uint32
}

// A mailbox is where a backend sleeps. Only post and wake are goroutine-safe.
type mailbox struct {
	mu      sync.Mutex
	notices []notice
	pending atomic.Bool // whether there are notices

	woken atomic.Bool
	bell  chan struct{} // rung after either flag is set

	taken []notice
	timer *time.Timer
}

func newMailbox() *mailbox { return &mailbox{bell: make(chan struct{}, 1)} }

func (m *mailbox) post(n notice) {
	m.mu.Lock()
	m.notices = append(m.notices, n)
	first := !m.pending.Swap(true)
	m.mu.Unlock()
	if first {
		m.ring()
	}
}

func (m *mailbox) wake() {
	m.woken.Store(true)
	m.ring()
}

func (m *mailbox) ring() {
	select {
	case m.bell <- struct{}{}:
	default:
	}
}

// take returns the notices, valid until the next call.
func (m *mailbox) take() []notice {
	clear(m.taken)
	if m.taken = m.taken[:0]; m.pending.Load() {
		m.mu.Lock()
		m.notices, m.taken = m.taken, m.notices
		m.pending.Store(false)
		m.mu.Unlock()
	}
	return m.taken
}

// sleep waits for a wake, the timeout, or notices that make gather true.
func (m *mailbox) sleep(timeout time.Duration, gather func() bool) backend.Outcome {
	var expired <-chan time.Time
	if timeout > 0 {
		if m.timer == nil {
			m.timer = time.NewTimer(timeout)
		} else {
			m.timer.Reset(timeout)
		}
		defer m.timer.Stop()
		expired = m.timer.C
	}
	for {
		switch woken := m.woken.Swap(false); {
		case gather():
			return backend.Ready
		case woken:
			return backend.Woken
		}
		select {
		case <-m.bell:
		case <-expired:
			return backend.TimedOut
		}
	}
}
