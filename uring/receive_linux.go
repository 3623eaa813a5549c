package uring

import (
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/internal/sys"
)

// A light stream has a multishot receive on the provided buffers. That would cut a
// flood into small pieces, and on Linux 6.1 let it take every buffer. So a stream
// that fills a buffer becomes heavy: it is polled, and read in its turn into one
// large buffer, which unlike a ring of them stays in cache. It is light again after
// heavyReads small reads in a row.
const heavyReads = 8

// Behind longQueue other heavy streams, the next message has usually come by a stream's next
// turn. Reading again then costs less than a poll.
const longQueue = 24

func (b *ringBackend) armReceive(slot uint32) {
	k := b.sockets.At(slot)
	// Only a poll tells of entries on the error queue, which would otherwise pile up and
	// close the receive window.
	if k.heavy == 0 && k.has(isTCP) && sys.MakesReports(k.fd) {
		k.heavy = heavyReads
		k.set(staysHeavy, true)
	}
	if k.heavy > 0 {
		b.poll(k.fd, unix.POLLIN, newTag(tagHeavy, slot))
		return
	}
	k.set(hasMultishot, true)
	b.submit(sqe{opcode: opRecv, fd: k.fd, flags: sqeBufferSelect, ioprio: recvMultishot, optlen: b.receiveLimit, userData: newTag(backend.Receive, slot)})
}

// multishotLimit ends a multishot receive after so many bytes. Each read reopens the window,
// so one enter could otherwise fill every buffer from a stream that is about to be paused.
const multishotLimit = 64 << 10

// probeLimit asks for a limited receive from no socket. A kernel that has no such limit
// says EINVAL before it looks for the socket.
func (b *ringBackend) probeLimit() {
	b.submit(sqe{opcode: opRecv, fd: -1, flags: sqeBufferSelect, ioprio: recvMultishot, optlen: multishotLimit, userData: newTag(tagProbe, 0)})
}

// received handles a completion of a multishot receive.
func (b *ringBackend) received(deliver backend.Deliver, c cqe) {
	slot, id, more := tag(c.userData).slot(), uint16(c.flags>>cqeBufferShift), c.flags&cqeMore != 0
	k := b.sockets.At(slot)
	if !c.isInterruption() {
		k.undelivered--
	}
	k.set(hasMultishot, more)
	if c.res == bufferSize {
		b.makeHeavy(slot)
	}
	if c.res > 0 {
		b.events.Received(deliver, slot, b.buffers.bytes(id, int(c.res)))
	}
	if c.flags&cqeBuffer != 0 {
		b.buffers.recycle(id)
	}
	switch {
	case more:
	case c.res > 0, c.isInterruption():
		b.unarmed.Push(slot)
	default:
		b.finish(deliver, backend.Receive, slot, c.errno())
	}
}

// isInterruption reports whether a receive has ended without news of its stream.
func (c cqe) isInterruption() bool {
	errno := c.errno()
	return errno == unix.ENOBUFS || errno == unix.ECANCELED || errno == unix.EINTR || errno == unix.EAGAIN
}

func (b *ringBackend) makeHeavy(slot uint32) {
	k := b.sockets.At(slot)
	if k.heavy == 0 {
		b.interrupt(backend.Receive, slot)
	}
	k.heavy = heavyReads
}

// readHeavy reads once from each heavy stream that has input, up to the round's bound.
func (b *ringBackend) readHeavy(deliver backend.Deliver) {
	read := 0
	for left := b.readable.Len(); left > 0 && read < buffer.MaxRead; left-- {
		slot := b.readable.Pop()
		k := b.sockets.At(slot)
		if k.cancelled.Has(backend.Receive) {
			b.finish(deliver, backend.Receive, slot, unix.ECANCELED)
			continue
		}
		n, errno := sys.Receive(k.fd, b.large)
		if n == 0 && errno != unix.EAGAIN && errno != unix.EINTR {
			b.finish(deliver, backend.Receive, slot, errno)
			continue
		}
		if n >= bufferSize {
			k.heavy = heavyReads
		} else if !k.has(staysHeavy) {
			k.heavy--
		}
		if read += n; n > 0 {
			b.events.Received(deliver, slot, b.large[:n:n])
		}
		if n == len(b.large) || n >= bufferSize && b.readable.Len() >= longQueue {
			b.readable.Push(slot)
		} else {
			b.resumeReceive(deliver, slot)
		}
	}
}

// watchHangUp guards a Unix socket's multishot receive, which before Linux 7.0 can
// miss an EOF that follows data closely.
func (b *ringBackend) watchHangUp(slot uint32) {
	k := b.sockets.At(slot)
	k.set(hasHangUpPoll, true)
	b.poll(k.fd, unix.POLLRDHUP, newTag(tagHangUp, slot))
}

// hungUp has the rest of a stream read as a heavy one, which cannot miss its end.
// That is right for any stream, so it does no harm if the slot has a new socket.
func (b *ringBackend) hungUp(c cqe) {
	if slot := tag(c.userData).slot(); c.errno() != unix.ECANCELED && b.sockets.At(slot).has(hasHangUpPoll) {
		b.sockets.At(slot).set(staysHeavy, true)
		b.makeHeavy(slot)
	}
}
