package transport

import (
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

// A readiness is the waits for a descriptor whose owner does its own reading and writing.
// Only the loop touches it.
type readiness struct {
	io         *loopio.IO
	socket     backend.Socket
	underWay   [backend.Writable + 1]bool // by operation
	retry      *loop.Timeout
	backingOff bool
}

// attach has the descriptor's events go to owner. After a back-off, resume is called.
func (r *readiness) attach(l *loop.Loop, owner loopio.Owner, fd int32, resume func()) (err error) {
	r.io, r.socket = loopio.Of(l), backend.Socket{FD: fd, Lent: true}
	r.retry = l.NewTimeout(func() {
		r.backingOff = false
		resume()
	})
	r.socket.Slot, err = r.io.Attach(owner)
	return err
}

// idle reports whether neither op nor a back-off is being waited for.
func (r *readiness) idle(op backend.Op) bool { return !r.underWay[op] && !r.backingOff }

func (r *readiness) start(op backend.Op) {
	if r.idle(op) {
		r.underWay[op] = true
		r.io.Backend().Start(op, r.socket)
	}
}

// complete reports whether the descriptor is ready. If not, the wait is to be started again.
func (r *readiness) complete(event *backend.Event) bool {
	r.underWay[event.Op] = false
	if event.Err != 0 && event.Err != syscall.ECANCELED {
		r.backOff()
	}
	return event.Err == 0
}

// backOff gives a kernel that is short of memory some time.
func (r *readiness) backOff() {
	r.backingOff = true
	r.retry.Reset(retryDelay)
}

// release takes the descriptor from the loop, and reports whether it could. If not, an
// event will follow.
func (r *readiness) release() bool {
	b := r.io.Backend()
	if r.underWay[backend.Readable] || r.underWay[backend.Writable] {
		b.Cancel(backend.Readable, r.socket)
		b.Cancel(backend.Writable, r.socket)
		return false
	}
	r.retry.Stop()
	b.Release(r.socket)
	r.io.Detach(r.socket.Slot)
	return true
}
