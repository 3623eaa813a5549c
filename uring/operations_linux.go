package uring

import (
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/backend/kernel"
	"github.com/fairloop/fairloop/internal/sys"
)

// A tag is an entry's user data: the slot in bits 0-31, and the operation above.
// It needs no generation, because a slot is released only after the last
// completion of its every operation.
type tag uint64

// Operations of the backend's own.
const (
	tagWake = backend.Send + 1 + iota
	tagCancel
	tagHeavy  // the poll that stands in for a heavy stream's receive
	tagProbe  // the receive that asks whether the kernel takes a limit
	tagHangUp // the poll beside a Unix socket's receive
)

func newTag(op backend.Op, slot uint32) uint64 { return uint64(slot) | uint64(op)<<32 }

func (t tag) slot() uint32   { return uint32(t) }
func (t tag) op() backend.Op { return backend.Op(t >> 32) }

// An opSet has one bit for each backend.Op.
type opSet uint8

func bit(op backend.Op) opSet { return 1 << op }

type socket struct {
	fd          int32
	undelivered uint16 // completions of its receive that wait for Process
	active      opSet  // operations under way
	cancelled   opSet  // those that the caller asked to end
	met         opSet  // multishot polls that have seen their event, and are being ended
	heavy       uint8  // small reads left until the stream counts as light again
	staysHeavy  bool
	multishot   bool // the kernel has a receive for it
	watching    bool // for a hang-up
	tcp         bool
}

func (*ringBackend) Network() backend.Network { return kernel.Network{} }

func (b *ringBackend) HasInput(s backend.Socket) bool {
	return b.sockets.At(s.Slot).undelivered > 0 || kernel.HasInput(s.FD)
}

func (b *ringBackend) Start(op backend.Op, s backend.Socket) {
	k := b.sockets.At(s.Slot)
	k.fd, k.tcp = s.FD, !s.Unix && !s.Lent
	k.active |= bit(op)
	b.underWay++
	if op != backend.Receive {
		b.poll(s.FD, awaited(op), newTag(op, s.Slot))
		return
	}
	if b.armReceive(s.Slot); s.Unix {
		b.watchHangUp(s.Slot)
	}
}

func (b *ringBackend) Cancel(op backend.Op, s backend.Socket) {
	if k := b.sockets.At(s.Slot); (k.active&^k.cancelled)&bit(op) != 0 {
		k.cancelled |= bit(op)
		b.interrupt(op, s.Slot)
		if op == backend.Receive && k.heavy > 0 {
			b.interrupt(tagHeavy, s.Slot)
		}
	}
}

// interrupt ends the kernel's request, if it has one. Entries run in order, so
// this cannot hit a request that is armed later.
func (b *ringBackend) interrupt(op backend.Op, slot uint32) {
	b.submit(sqe{opcode: opAsyncCancel, flags: sqeSkipSuccess, addr: newTag(op, slot), userData: newTag(tagCancel, slot)})
}

func (b *ringBackend) Release(s backend.Socket) {
	*b.sockets.At(s.Slot) = socket{}
	if !s.Lent {
		sys.Close(s.FD)
	}
}

// resumeReceive carries on with a receive whose request the kernel has ended.
func (b *ringBackend) resumeReceive(deliver backend.Deliver, slot uint32) {
	if b.sockets.At(slot).cancelled&bit(backend.Receive) != 0 {
		b.finish(deliver, backend.Receive, slot, unix.ECANCELED)
	} else {
		b.armReceive(slot)
	}
}

func (b *ringBackend) finish(deliver backend.Deliver, op backend.Op, slot uint32, errno syscall.Errno) {
	k := b.sockets.At(slot)
	if op == backend.Receive && k.watching {
		// The poll keeps the socket open, so it must be gone before a Release.
		k.watching = false
		b.interrupt(tagHangUp, slot)
		b.enter(nil)
	}
	k.active &^= bit(op)
	k.cancelled &^= bit(op)
	k.met &^= bit(op)
	b.underWay--
	b.event = backend.Event{Slot: slot, Op: op, Err: errno}
	deliver(&b.event)
}

func (c cqe) errno() syscall.Errno { return syscall.Errno(-min(c.res, 0)) }
