// Package ops is the bookkeeping that the backends share: which operations a socket has
// under way, and the events that report on them. Nothing in it is goroutine-safe.
package ops

import (
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/fifo"
)

// A Set has one bit for each [backend.Op].
type Set uint8

// Input is the operations that wait for something to read.
const Input Set = 1<<backend.Receive | 1<<backend.Readable

// Of returns the set of op alone.
func Of(op backend.Op) Set { return 1 << op }

// Has reports whether op is in the set.
func (s Set) Has(op backend.Op) bool { return s&Of(op) != 0 }

// A Send is a call of [backend.Backend.Send] that waits for Flush.
type Send struct {
	Socket backend.Socket
	Parts  [][]byte
}

// Events delivers a backend's events. It reuses one, so that none is allocated.
type Events struct {
	event    backend.Event
	deferred fifo.Queue[backend.Event]
}

// Received delivers input.
func (e *Events) Received(deliver backend.Deliver, slot uint32, data []byte) {
	e.event = backend.Event{Slot: slot, Op: backend.Receive, More: true, Data: data}
	deliver(&e.event)
}

// Sent delivers the result of a send.
func (e *Events) Sent(deliver backend.Deliver, slot uint32, n int, errno syscall.Errno) {
	e.event = backend.Event{Slot: slot, Op: backend.Send, N: n, Err: errno}
	deliver(&e.event)
}

// End takes op out of a socket's active operations, and delivers its last event.
func (e *Events) End(deliver backend.Deliver, active *Set, op backend.Op, slot uint32, errno syscall.Errno) {
	*active &^= Of(op)
	e.event = backend.Event{Slot: slot, Op: op, Err: errno}
	deliver(&e.event)
}

// EndLater is End for a call that may not deliver, such as Cancel: the event waits for
// DeliverDeferred. It does nothing if op is not active.
func (e *Events) EndLater(active *Set, op backend.Op, slot uint32, errno syscall.Errno) {
	if active.Has(op) {
		*active &^= Of(op)
		e.deferred.Push(backend.Event{Slot: slot, Op: op, Err: errno})
	}
}

// CancelAll is EndLater with ECANCELED for each active operation.
func (e *Events) CancelAll(active *Set, slot uint32) {
	for op := range backend.Send {
		e.EndLater(active, op, slot, syscall.ECANCELED)
	}
}

// Deferred returns the number of events that wait for DeliverDeferred.
func (e *Events) Deferred() int { return e.deferred.Len() }

// DeliverDeferred delivers the events that EndLater left before this call.
func (e *Events) DeliverDeferred(deliver backend.Deliver) {
	for n := e.deferred.Len(); n > 0; n-- {
		e.event = e.deferred.Pop()
		deliver(&e.event)
	}
}
