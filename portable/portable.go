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

type send struct {
	socket backend.Socket
	parts  [][]byte
}

type portableBackend struct {
	network *network
	mailbox *mailbox
	slots   table.Table[slot]
	ready   fifo.Queue[uint32] // slots with an operation that can advance
	swept   uint32             // the slot that sweep looked at last
	ended   fifo.Queue[backend.Event]
	sends   fifo.Queue[send]
	room    *readBuffer // for every read, from the first on
	event   backend.Event

	lingering []<-chan struct{} // of released sockets that still have output to write
}

func newBackend(n *network) *portableBackend {
	return &portableBackend{network: n, mailbox: newMailbox()}
}

func (b *portableBackend) Network() backend.Network { return b.network }

func (b *portableBackend) Start(op backend.Op, s backend.Socket) {
	k := b.slots.At(s.Slot)
	k.active |= bit(op)
	k.ready[directionOf(op)] = false
	if k.socket = b.network.find(s.FD); k.socket == nil {
		b.end(op, s.Slot, syscall.EBADF)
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
	b.end(op, s.Slot, syscall.ECANCELED)
}

// end stops op if it is under way, and leaves its last event for Process.
func (b *portableBackend) end(op backend.Op, index uint32, errno syscall.Errno) {
	if k := b.slots.At(index); k.active&bit(op) != 0 {
		k.active &^= bit(op)
		b.ended.Push(backend.Event{Slot: index, Op: op, Err: errno})
	}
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
		b.lingering = append(slices.DeleteFunc(b.lingering, isClosed), written)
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
		case k.socket != n.socket || !k.wants(n.direction):
		case n.direction == output || n.reads != n.socket.reads: // it may be out of date
			b.look(n.socket.slot, n.direction)
		default:
			k.ready[n.direction] = true
			b.enqueue(n.socket.slot)
		}
	}
	return b.ready.Len()+b.ended.Len() > 0
}

func (b *portableBackend) Process(deliver backend.Deliver) {
	b.deliverEnded(deliver)
	var intake buffer.Intake
	for n := min(b.ready.Len(), maxBatch); n > 0 && !intake.Full(); n-- {
		index := b.ready.Pop()
		k := b.slots.At(index)
		if k.queued = false; k.can(output) {
			b.finish(deliver, backend.Writable, index, 0)
		}
		switch {
		case !k.can(input):
		case k.active&bit(backend.Receive) != 0:
			intake.Add(b.receive(deliver, index))
		default:
			k.socket.reads++ // the owner is about to
			b.finish(deliver, backend.Readable, index, 0)
		}
		b.enqueue(index)
	}
}

func (b *portableBackend) deliverEnded(deliver backend.Deliver) {
	for n := b.ended.Len(); n > 0; n-- {
		b.event = b.ended.Pop()
		deliver(&b.event)
	}
}

func (b *portableBackend) finish(deliver backend.Deliver, op backend.Op, index uint32, errno syscall.Errno) {
	b.slots.At(index).active &^= bit(op)
	b.event = backend.Event{Slot: index, Op: op, Err: errno}
	deliver(&b.event)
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
		b.finish(deliver, backend.Receive, index, errno)
		return 0
	}
	if n < len(b.room) {
		k.ready[input] = false
		k.socket.watch(input)
	}
	if n > 0 {
		b.event = backend.Event{Slot: index, Op: backend.Receive, More: true, Data: b.room[:n:n]}
		deliver(&b.event)
	}
	return n
}

func (b *portableBackend) Send(s backend.Socket, parts [][]byte) { b.sends.Push(send{s, parts}) }

func (b *portableBackend) Flush(deliver backend.Deliver) error {
	for n := b.sends.Len(); n > 0; n-- {
		s := b.sends.Pop()
		sent, errno := b.network.send(s.socket.FD, s.parts)
		b.event = backend.Event{Slot: s.socket.Slot, Op: backend.Send, N: sent, Err: errno}
		deliver(&b.event)
	}
	return nil
}

func (b *portableBackend) Wake() { b.mailbox.wake() }

func (b *portableBackend) Close(deliver backend.Deliver) error {
	for index := range b.slots.Len() {
		for _, op := range []backend.Op{backend.Receive, backend.Readable, backend.Writable} {
			b.end(op, index, syscall.ECANCELED)
		}
	}
	b.deliverEnded(deliver)
	if b.room != nil {
		readBuffers.Put(b.room)
	}
	awaitLingering(b.lingering)
	return nil
}
