package uring

import (
	"math/bits"
	"syscall"

	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/sys"
)

// A tag is an entry's user data: the slot in bits 0-31, the operation in bits
// 32-39 and the buffer group above. It needs no generation, because a slot is
// released only after the last completion of its every operation.
type tag uint64

// Operations of the backend's own.
const (
	tagWake = backend.Send + 1 + iota
	tagCancel
)

func newTag(op backend.Op, slot uint32, group uint8) uint64 {
	return uint64(slot) | uint64(op)<<32 | uint64(group)<<40
}

func (t tag) slot() uint32   { return uint32(t) }
func (t tag) op() backend.Op { return backend.Op(t >> 32) }
func (t tag) group() uint8   { return uint8(t >> 40) }

// An opSet has one bit for each backend.Op.
type opSet uint8

func bit(op backend.Op) opSet { return 1 << op }

// heavyReads is how many small reads in a row make a heavy stream light again.
const heavyReads = 8

type socket struct {
	fd        int32
	active    opSet // operations under way
	cancelled opSet // those that the caller asked to end
	armed     uint8 // the group of the latest receive
	heavy     uint8 // above zero, the next receive takes a large buffer
	unix      bool
	drained   bool // the latest receive left nothing behind
}

func (k *socket) group() uint8 {
	if k.heavy > 0 {
		return largeGroup
	}
	return smallGroup
}

func (b *ringBackend) Start(op backend.Op, s backend.Socket) {
	for int(s.Slot) >= len(b.sockets) {
		b.sockets = append(b.sockets, socket{})
	}
	k := &b.sockets[s.Slot]
	k.fd, k.unix = s.FD, s.Unix
	k.active |= bit(op)
	b.underWay++
	b.arm(op, s.Slot)
}

func (b *ringBackend) arm(op backend.Op, slot uint32) {
	k := &b.sockets[slot]
	entry := sqe{fd: k.fd, userData: newTag(op, slot, 0)}
	switch op {
	case backend.Accept:
		entry.opcode, entry.ioprio, entry.opFlags = opAccept, acceptMultishot, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC
	case backend.Readable:
		entry.opcode, entry.opFlags = opPollAdd, pollEvents(unix.POLLIN)
	case backend.Writable:
		entry.opcode, entry.opFlags = opPollAdd, pollEvents(unix.POLLOUT)
	default:
		k.armed = k.group()
		entry.opcode, entry.flags, entry.bufGroup = opRecv, sqeBufferSelect, uint16(k.armed)
		entry.userData = newTag(op, slot, k.armed)
		// Before Linux 7.0, a multishot receive on a Unix socket can miss an EOF
		// that follows data closely.
		if k.armed == smallGroup && !k.unix {
			entry.ioprio = recvMultishot
		}
		if k.drained {
			entry.ioprio |= recvPollFirst
		}
	}
	b.submit(entry)
}

// pollEvents encodes a poll mask. Its halves are swapped on big-endian machines.
func pollEvents(events uint32) uint32 {
	if cpu.IsBigEndian {
		return bits.RotateLeft32(events, 16)
	}
	return events
}

func (b *ringBackend) Cancel(op backend.Op, s backend.Socket) {
	if int(s.Slot) >= len(b.sockets) {
		return
	}
	if k := &b.sockets[s.Slot]; (k.active&^k.cancelled)&bit(op) != 0 {
		k.cancelled |= bit(op)
		b.interrupt(op, s.Slot)
	}
}

// interrupt ends the kernel's request, if it has one. Entries run in order, so
// this cannot hit a request that is armed later.
func (b *ringBackend) interrupt(op backend.Op, slot uint32) {
	var group uint8
	if op == backend.Receive {
		group = b.sockets[slot].armed
	}
	b.submit(sqe{opcode: opAsyncCancel, flags: sqeSkipSuccess, addr: newTag(op, slot, group), userData: newTag(tagCancel, slot, 0)})
}

func (b *ringBackend) Release(s backend.Socket) {
	if int(s.Slot) < len(b.sockets) {
		b.sockets[s.Slot] = socket{}
	}
	sys.Close(s.FD)
}

// resume carries on with an operation whose request the kernel has ended.
func (b *ringBackend) resume(deliver backend.Deliver, op backend.Op, slot uint32) {
	if b.sockets[slot].cancelled&bit(op) != 0 {
		b.finish(deliver, op, slot, unix.ECANCELED)
	} else {
		b.arm(op, slot)
	}
}

func (b *ringBackend) finish(deliver backend.Deliver, op backend.Op, slot uint32, errno syscall.Errno) {
	k := &b.sockets[slot]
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

func (b *ringBackend) received(deliver backend.Deliver, c cqe) {
	slot, buffers, id := tag(c.userData).slot(), b.groups[tag(c.userData).group()], uint16(c.flags>>cqeBufferShift)
	if c.res > 0 {
		b.weigh(slot, c)
		b.event = backend.Event{Slot: slot, Op: backend.Receive, More: true, Data: buffers.bytes(id, int(c.res))}
		deliver(&b.event)
	}
	if c.flags&cqeBuffer != 0 {
		buffers.recycle(id)
	}
	if c.flags&cqeMore != 0 {
		return
	}
	switch errno := c.errno(); {
	case c.res > 0, errno == unix.ENOBUFS, errno == unix.ECANCELED, errno == unix.EINTR, errno == unix.EAGAIN:
		k := &b.sockets[slot]
		k.drained = c.res > 0 && c.flags&cqeNonEmpty == 0
		b.waiting[k.group()].Push(slot)
	default:
		b.finish(deliver, backend.Receive, slot, errno)
	}
}

// weigh moves a stream between the buffer groups by the size of its reads. A
// multishot receive would cut a flood into small pieces, and on Linux 6.1 let it
// take every buffer.
func (b *ringBackend) weigh(slot uint32, c cqe) {
	k := &b.sockets[slot]
	switch {
	case c.res >= smallSize:
		if k.heavy == 0 && c.flags&cqeMore != 0 {
			b.interrupt(backend.Receive, slot)
		}
		k.heavy = heavyReads
	case k.heavy > 0 && k.armed == largeGroup:
		k.heavy--
	}
}
