package uring

import (
	"math/bits"
	"syscall"

	"golang.org/x/sys/cpu"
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
	heavy       uint8  // small reads left until the stream counts as light again
	watching    bool   // for a hang-up
	hungUp      bool   // and so heavy to its end
}

func (*ringBackend) Network() backend.Network { return kernel.Network{} }

func (b *ringBackend) HasInput(s backend.Socket) bool {
	return b.sockets.At(s.Slot).undelivered > 0 || kernel.HasInput(s.FD)
}

func (b *ringBackend) Start(op backend.Op, s backend.Socket) {
	k := b.sockets.At(s.Slot)
	k.fd = s.FD
	k.active |= bit(op)
	b.underWay++
	b.arm(op, s.Slot)
	if op == backend.Receive && s.Unix {
		b.watchHangUp(s.Slot)
	}
}

func (b *ringBackend) arm(op backend.Op, slot uint32) {
	k := b.sockets.At(slot)
	switch user := newTag(op, slot); {
	case op == backend.Accept:
		b.submit(sqe{opcode: opAccept, fd: k.fd, ioprio: acceptMultishot, opFlags: unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC, userData: user})
	case op == backend.Readable:
		b.poll(k.fd, unix.POLLIN, user)
	case op == backend.Writable:
		b.poll(k.fd, unix.POLLOUT, user)
	case k.heavy > 0:
		b.poll(k.fd, unix.POLLIN, newTag(tagHeavy, slot))
	default:
		b.submit(sqe{opcode: opRecv, fd: k.fd, flags: sqeBufferSelect, ioprio: recvMultishot, userData: user})
	}
}

func (b *ringBackend) poll(fd int32, events uint32, user uint64) {
	b.submit(sqe{opcode: opPollAdd, fd: fd, opFlags: pollEvents(events), userData: user})
}

// pollEvents encodes a poll mask. Its halves are swapped on big-endian machines.
func pollEvents(events uint32) uint32 {
	if cpu.IsBigEndian {
		return bits.RotateLeft32(events, 16)
	}
	return events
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

// resume carries on with an operation whose request the kernel has ended.
func (b *ringBackend) resume(deliver backend.Deliver, op backend.Op, slot uint32) {
	if b.sockets.At(slot).cancelled&bit(op) != 0 {
		b.finish(deliver, op, slot, unix.ECANCELED)
	} else {
		b.arm(op, slot)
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
	b.underWay--
	b.event = backend.Event{Slot: slot, Op: op, Err: errno}
	deliver(&b.event)
}

func (c cqe) errno() syscall.Errno { return syscall.Errno(-min(c.res, 0)) }

// complete handles the completion of an accept or a poll.
func (b *ringBackend) complete(deliver backend.Deliver, c cqe) {
	op, slot := tag(c.userData).op(), tag(c.userData).slot()
	if op != backend.Accept || c.res < 0 {
		b.finish(deliver, op, slot, c.errno())
		return
	}
	b.event = backend.Event{Slot: slot, Op: op, More: true, N: int(c.res)}
	deliver(&b.event)
	if c.flags&cqeMore == 0 {
		b.resume(deliver, op, slot)
	}
}
