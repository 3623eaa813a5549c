package portable

import (
	"io"
	"runtime"
	"sync/atomic"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/ops"
)

type direction uint8

const (
	input direction = iota
	output
)

func directionOf(op backend.Op) direction {
	if op == backend.Writable {
		return output
	}
	return input
}

// A pollable is a socket that can tell when a call would not wait. The methods of this
// interface and the next have exported names, since the in-memory network has them too.
type pollable interface {
	// Ready reports whether a read or accept, or else a write, would return at once.
	Ready(write bool) bool
	// Await returns when Ready would be true, or the socket is closed.
	Await(write bool)
}

// A stream is a connection whose calls do not wait, and report as the system's do.
type stream interface {
	pollable
	ReadNow(p []byte) (int, syscall.Errno)
	WriteNow(parts [][]byte) (int, syscall.Errno)
	Unacknowledged() int
	CloseWrite() error
	SetLinger(seconds int) error
	Close() error
}

// A socket is what a descriptor of a network stands for.
type socket struct {
	pollable
	stream stream    // nil for a socket that is lent
	handle io.Closer // the System's own
	pair   [2][]byte // SendNow's, so that it does not allocate

	mailbox  atomic.Pointer[mailbox]
	watchers [2]watcher

	// These are the loop's.
	slot  uint32
	reads uint32 // so far, by which a notice is known to be out of date
}

// A watcher waits for one direction of a socket, on a goroutine that ends with the wait.
type watcher struct {
	run     func() // bound once, so that a wait does not allocate
	waiting atomic.Bool
	reads   uint32 // the socket's, when the wait began
}

func (s *socket) isReady(d direction) bool { return s.Ready(d == output) }

// isBehindWatcher reports whether a read must await a notice. Windows waits by an empty read,
// and another can be refused until that has completed.
func (s *socket) isBehindWatcher(d direction) bool {
	return runtime.GOOS == "windows" && d == input && s.watchers[input].waiting.Load()
}

// moveTo sends notices to another backend, also those of a wait that is under way.
func (s *socket) moveTo(m *mailbox, slot uint32) {
	s.slot = slot
	s.mailbox.Store(m)
}

// watch makes sure that a notice comes once the socket is ready.
func (s *socket) watch(d direction) {
	w := &s.watchers[d]
	if w.waiting.Swap(true) {
		return
	}
	if w.reads = s.reads; w.run == nil {
		w.run = func() {
			s.Await(d == output)
			n := notice{s, d, w.reads}
			w.waiting.Store(false)
			s.mailbox.Load().post(n)
		}
	}
	go w.run()
}

// A slot is what one backend knows of a socket.
type slot struct {
	socket *socket
	active ops.Set // operations under way
	ready  [2]bool // by direction
	queued bool    // in the ready queue
}

func (k *slot) wants(d direction) bool {
	if d == output {
		return k.active.Has(backend.Writable)
	}
	return k.active&ops.Input != 0
}

func (k *slot) can(d direction) bool { return k.ready[d] && k.wants(d) }
