package uring

import (
	"math/bits"

	"golang.org/x/sys/cpu"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/ops"
	"github.com/fairloop/fairloop/internal/sys"
)

const failureEvents = unix.POLLERR | unix.POLLHUP | unix.POLLNVAL

// awaited returns the poll event of Readable or Writable.
func awaited(op backend.Op) uint32 {
	if op == backend.Readable {
		return unix.POLLIN
	}
	return unix.POLLOUT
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

// polled handles a completion of Readable or Writable.
//
// Most kernels add POLLRDHUP to every poll, so after the peer's FIN a single-shot one ends
// at once, each time. A multishot poll takes its place, which reports only changes.
func (b *ringBackend) polled(deliver backend.Deliver, c cqe) {
	op, slot := tag(c.userData).op(), tag(c.userData).slot()
	k := b.sockets.At(slot)
	b.discardReports(c)
	wasMet := k.met.Has(op)
	isMet := c.res > 0 && uint32(c.res)&(awaited(op)|failureEvents) != 0
	switch {
	case c.flags&cqeMore != 0:
		if isMet && !wasMet {
			k.met |= ops.Of(op)
			b.interrupt(op, slot)
		}
	case isMet || wasMet:
		b.finish(deliver, op, slot, 0)
	case c.res < 0:
		b.finish(deliver, op, slot, c.errno())
	case k.cancelled.Has(op):
		b.finish(deliver, op, slot, unix.ECANCELED)
	default:
		b.submit(sqe{opcode: opPollAdd, fd: k.fd, len: pollMultishot, opFlags: pollEvents(awaited(op)), userData: c.userData})
	}
}

// discardReports empties a TCP socket's error queue if that raised POLLERR. A failed
// stream has POLLHUP too, and its error is left for the read.
func (b *ringBackend) discardReports(c cqe) {
	if k := b.sockets.At(tag(c.userData).slot()); k.has(isTCP) && c.res > 0 && c.res&failureEvents == unix.POLLERR {
		sys.DiscardReports(k.fd)
	}
}
