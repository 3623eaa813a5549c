// Package portable is the backend for every system. It opens sockets with package net,
// and has goroutines wait for them in the runtime's own poller.
//
// A goroutine only reports that its socket is ready. The loop then reads and writes
// without waiting, so that a connection holds no buffer and a cancel loses nothing.
package portable

import (
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/internal/fifo"
	"github.com/fairloop/fairloop/internal/ops"
	"github.com/fairloop/fairloop/internal/table"
)

const (
	maxBatch   = 128 // sockets in one round
	sweepBatch = 2   // sockets that one poll looks at by itself
)

type readBuffer [buffer.MaxRead]byte

// readBuffers spares a test that starts thousands of loops from clearing one for each.
var readBuffers = sync.Pool{New: func() any { return new(readBuffer) }}

var hostNetwork = newNetwork(host{})

// New returns a backend on the sockets of the operating system. It is goroutine-safe.
func New() (backend.Backend, error) { return newBackend(hostNetwork), nil }

// Over returns the factory of backends on the sockets of system. It is goroutine-safe.
func Over(system System) backend.Factory {
	n := newNetwork(system)
	return func() (backend.Backend, error) { return newBackend(n), nil }
}

type portableBackend struct {
	network *network
	mailbox *mailbox
	slots   table.Table[slot]
	ready   fifo.Queue[uint32] // slots with an operation that can advance
	swept   uint32             // the slot that sweep looked at last
	sends   fifo.Queue[ops.Send]
	room    *readBuffer // for every read, from the first on
	events  ops.Events

	spooling []<-chan struct{} // each is closed once a released socket has written its spool
}

func newBackend(n *network) *portableBackend {
	return &portableBackend{network: n, mailbox: newMailbox()}
}

func (b *portableBackend) Network() backend.Network { return b.network }

func (b *portableBackend) Start(op backend.Op, s backend.Socket) {
	k := b.slots.At(s.Slot)
	k.active |= ops.Of(op)
	k.ready[directionOf(op)] = false
	if k.socket = b.network.find(s.FD); k.socket == nil {
		b.events.EndLater(&k.active, op, s.Slot, syscall.EBADF)
		return
	}
	k.socket.moveTo(b.mailbox, s.Slot)
	b.look(s.Slot, directionOf(op))
}

// look queues a socket that is ready, or else has it watched.
func (b *portableBackend) look(index uint32, d direction) {
	k := b.slots.At(index)
	if k.socket.isBehindWatcher(d) {
		return
	}
	if k.ready[d] = k.socket.isReady(d); k.ready[d] {
		b.enqueue(index)
	} else {
		k.socket.watch(d)
	}
}

func (b *portableBackend) enqueue(index uint32) {
	if k := b.slots.At(index); !k.queued && (k.can(input) || k.can(output)) {
		k.queued = true
		b.ready.Push(index)
	}
}

// Recheck finds the ready sockets whose goroutines have yet to say so. The conformance
// suite calls it before it asserts that something has not happened.
func (b *portableBackend) Recheck() {
	for index := range b.slots.Len() {
		for _, d := range []direction{input, output} {
			if k := b.slots.At(index); k.wants(d) {
				for k.socket.isBehindWatcher(d) && k.socket.isReady(d) {
					runtime.Gosched()
				}
				b.look(index, d)
			}
		}
	}
}

func (b *portableBackend) Cancel(op backend.Op, s backend.Socket) {
	b.events.EndLater(&b.slots.At(s.Slot).active, op, s.Slot, syscall.ECANCELED)
}

func (b *portableBackend) HasInput(s backend.Socket) bool {
	found := b.network.find(s.FD)
	if found == nil || !found.isReady(input) {
		return false
	}
	if k := b.slots.At(s.Slot); k.wants(input) {
		k.ready[input] = true
		b.enqueue(s.Slot)
	}
	return true
}

func (b *portableBackend) Release(s backend.Socket) {
	k := b.slots.At(s.Slot)
	*k = slot{queued: k.queued}
	if s.Lent {
		return
	}
	if written := b.network.close(s.FD); written != nil {
		b.spooling = append(slices.DeleteFunc(b.spooling, isClosed), written)
	}
}

func (b *portableBackend) Wait(timeout time.Duration) (backend.Outcome, error) {
	if timeout == 0 {
		b.sweep()
	}
	if b.gather() {
		return backend.Ready, nil
	}
	if timeout == 0 {
		return backend.Nothing, nil
	}
	return b.mailbox.sleep(timeout, b.gather), nil
}

// sweep looks at a few of the sockets that wait for input. Their goroutines need a free
// processor to learn of it, and a busy loop may be holding the only one.
func (b *portableBackend) sweep() {
	for range min(b.slots.Len(), sweepBatch) {
		b.swept = (b.swept + 1) % b.slots.Len()
		if k := b.slots.At(b.swept); k.wants(input) && !k.ready[input] {
			b.look(b.swept, input)
		}
	}
}

// gather takes the watchers' notices, and reports whether Process has work.
func (b *portableBackend) gather() bool {
	for _, n := range b.mailbox.take() {
		switch k := b.slots.At(n.socket.slot); {
		case k.socket != n.socket || !k.wants(n.direction): // released or cancelled since
		case n.direction == output || n.reads != n.socket.reads: // a write or read since may have used it up
			b.look(n.socket.slot, n.direction)
		default:
			k.ready[n.direction] = true
			b.enqueue(n.socket.slot)
		}
	}
	return b.ready.Len()+b.events.Deferred() > 0
}

func (b *portableBackend) Process(deliver backend.Deliver) {
	b.events.DeliverDeferred(deliver)
	read := 0
	for n := min(b.ready.Len(), maxBatch); n > 0 && read < buffer.MaxRead; n-- {
		index := b.ready.Pop()
		k := b.slots.At(index)
		k.queued = false
		if k.can(output) {
			b.events.End(deliver, &k.active, backend.Writable, index, 0)
		}
		switch {
		case !k.can(input):
		case k.active.Has(backend.Receive):
			read += b.receive(deliver, index)
		default:
			k.socket.reads++ // its owner is about to read it
			b.events.End(deliver, &k.active, backend.Readable, index, 0)
		}
		b.enqueue(index)
	}
}

// receive reads once, so that a flooding socket waits its turn like the others.
func (b *portableBackend) receive(deliver backend.Deliver, index uint32) int {
	k := b.slots.At(index)
	if b.room == nil {
		b.room = readBuffers.Get().(*readBuffer)
	}
	k.socket.reads++
	n, errno := k.socket.stream.ReadNow(b.room[:])
	if n == 0 && errno != syscall.EAGAIN {
		b.events.End(deliver, &k.active, backend.Receive, index, errno)
		return 0
	}
	if n < len(b.room) {
		k.ready[input] = false
		k.socket.watch(input)
	}
	if n > 0 {
		b.events.Received(deliver, index, b.room[:n:n])
	}
	return n
}

func (b *portableBackend) Send(s backend.Socket, parts [][]byte) {
	b.sends.Push(ops.Send{Socket: s, Parts: parts})
}

func (b *portableBackend) Flush(deliver backend.Deliver) error {
	for n := b.sends.Len(); n > 0; n-- {
		s := b.sends.Pop()
		sent, errno := b.network.send(s.Socket.FD, s.Parts)
		b.events.Sent(deliver, s.Socket.Slot, sent, errno)
	}
	return nil
}

func (b *portableBackend) Wake() { b.mailbox.wake() }

func (b *portableBackend) Close(deliver backend.Deliver) error {
	for index := range b.slots.Len() {
		b.events.CancelAll(&b.slots.At(index).active, index)
	}
	b.events.DeliverDeferred(deliver)
	if b.room != nil {
		readBuffers.Put(b.room)
	}
	awaitSpools(b.spooling)
	return nil
}
