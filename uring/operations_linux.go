package uring

import (
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/backend/kernel"
	"github.com/fairloop/fairloop/internal/ops"
	"github.com/fairloop/fairloop/internal/sys"
)

// A tag is an entry's user data: the slot in bits 0-31, and the operation above.
// It needs no generation, because a slot is released only after the last
// completion of its every operation.
type tag uint64

// Operations of the backend's own.
const (
	tagWake   = backend.Send + 1 + iota // the poll on the eventfd that Wake writes to
	tagCancel                           // the request that ends another
	tagHeavy                            // the poll that stands in for a heavy stream's receive
	tagProbe                            // the receive that asks whether the kernel takes a limit
	tagHangUp                           // the poll beside a Unix socket's receive
)

func newTag(op backend.Op, slot uint32) uint64 { return uint64(slot) | uint64(op)<<32 }

func (t tag) slot() uint32   { return uint32(t) }
func (t tag) op() backend.Op { return backend.Op(t >> 32) }

// A socket is 12 bytes, which every idle connection pays for.
type socket struct {
	fd          int32
	undelivered uint16  // completions with input, or its end, that wait for Process
	active      ops.Set // operations under way
	cancelled   ops.Set // those that the caller asked to end
	met         ops.Set // multishot polls that have seen their event, and are being ended
	heavy       uint8   // small reads left until the stream is light again: see heavyReads
	flags       socketFlags
}

type socketFlags uint8

const (
	isTCP         socketFlags = 1 << iota
	staysHeavy                // however small its reads are
	hasMultishot              // the kernel has a multishot receive for it
	hasHangUpPoll             // the kernel has the poll of watchHangUp
)

func (k *socket) has(flag socketFlags) bool { return k.flags&flag != 0 }

func (k *socket) set(flag socketFlags, on bool) {
	k.flags &^= flag
	if on {
		k.flags |= flag
	}
}

func (*ringBackend) Network() backend.Network { return kernel.Network{} }

func (b *ringBackend) HasInput(s backend.Socket) bool {
	return b.sockets.At(s.Slot).undelivered > 0 || kernel.HasInput(s.FD)
}

func (b *ringBackend) Start(op backend.Op, s backend.Socket) {
	k := b.sockets.At(s.Slot)
	k.fd = s.FD
	k.set(isTCP, !s.Unix && !s.Lent)
	k.active |= ops.Of(op)
	b.underWay++
	if op != backend.Receive {
		b.poll(s.FD, awaited(op), newTag(op, s.Slot))
		return
	}
	b.armReceive(s.Slot)
	if s.Unix {
		b.watchHangUp(s.Slot)
	}
}

func (b *ringBackend) Cancel(op backend.Op, s backend.Socket) {
	if k := b.sockets.At(s.Slot); (k.active &^ k.cancelled).Has(op) {
		k.cancelled |= ops.Of(op)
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
	if b.sockets.At(slot).cancelled.Has(backend.Receive) {
		b.finish(deliver, backend.Receive, slot, unix.ECANCELED)
	} else {
		b.armReceive(slot)
	}
}

// finish delivers an operation's last event.
func (b *ringBackend) finish(deliver backend.Deliver, op backend.Op, slot uint32, errno syscall.Errno) {
	k := b.sockets.At(slot)
	if op == backend.Receive && k.has(hasHangUpPoll) {
		// The poll keeps the socket open, so it must be gone before a Release.
		k.set(hasHangUpPoll, false)
		b.interrupt(tagHangUp, slot)
		b.enter(nil)
	}
	k.cancelled &^= ops.Of(op)
	k.met &^= ops.Of(op)
	b.underWay--
	b.events.End(deliver, &k.active, op, slot, errno)
}

func (c cqe) errno() syscall.Errno { return syscall.Errno(-min(c.res, 0)) }
