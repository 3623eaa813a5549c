package epoll

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/backend/kernel"
	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/internal/fifo"
	"github.com/fairloop/fairloop/internal/ops"
	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/internal/table"
)

type epollBackend struct {
	poller  *poller
	sockets table.Table[socket] // by slot
	ready   fifo.Queue[uint32]  // slots with an operation that can advance
	sends   fifo.Queue[ops.Send]
	vector  sys.Vector
	buffer  []byte // for every read
	events  ops.Events
}

// New returns an epoll backend. It is a [backend.Factory], and is goroutine-safe.
func New() (backend.Backend, error) {
	p, err := newPoller()
	if err != nil {
		return nil, err
	}
	memory, err := sys.Map(buffer.MaxRead)
	if err != nil {
		return nil, errors.Join(err, p.close())
	}
	return &epollBackend{poller: p, buffer: memory}, nil
}

func (*epollBackend) Network() backend.Network { return kernel.Network{} }

func (*epollBackend) HasInput(s backend.Socket) bool { return kernel.HasInput(s.FD) }

func (b *epollBackend) Start(op backend.Op, s backend.Socket) {
	k := b.sockets.At(s.Slot)
	k.fd, k.unix, k.lent = s.FD, s.Unix, s.Lent
	k.active |= ops.Of(op)
	if errno := k.watch(b.poller, op, s.Slot); errno != 0 {
		b.events.EndLater(&k.active, op, s.Slot, errno)
	}
	b.enqueue(s.Slot)
}

func (b *epollBackend) Cancel(op backend.Op, s backend.Socket) {
	b.events.EndLater(&b.sockets.At(s.Slot).active, op, s.Slot, unix.ECANCELED)
}

func (b *epollBackend) Release(s backend.Socket) {
	k := b.sockets.At(s.Slot)
	// Closing is not enough while a copy of the descriptor lives on, as it does in
	// any child process between fork and exec.
	k.unregister(b.poller)
	*k = socket{queued: k.queued}
	if !s.Lent {
		sys.Close(s.FD)
	}
}

func (b *epollBackend) Wait(timeout time.Duration) (backend.Outcome, error) {
	if b.hasWork() {
		timeout = 0
	}
	events, woken, err := b.poller.wait(timeout)
	outcome := backend.Nothing
	if woken {
		outcome = backend.Woken
	}
	for _, e := range events {
		if e.Fd == timerToken {
			outcome = backend.TimedOut
		} else {
			// The edge may be one that nobody waits for, but it explains the wakeup.
			outcome = backend.Woken
			b.sockets.At(uint32(e.Fd)).notice(b.poller, e.Events, uint32(e.Fd))
			b.enqueue(uint32(e.Fd))
		}
	}
	if b.hasWork() {
		outcome = backend.Ready
	}
	return outcome, err
}

func (b *epollBackend) hasWork() bool { return b.ready.Len()+b.events.Deferred() > 0 }

func (b *epollBackend) enqueue(slot uint32) {
	if k := b.sockets.At(slot); !k.queued && k.runnable() != 0 {
		k.queued = true
		b.ready.Push(slot)
	}
}

func (b *epollBackend) Process(deliver backend.Deliver) {
	b.events.DeliverDeferred(deliver)
	read := 0
	for n := min(b.ready.Len(), maxEvents); n > 0 && read < buffer.MaxRead; n-- {
		slot := b.ready.Pop()
		k := b.sockets.At(slot)
		k.queued = false
		if k.can(backend.Writable) {
			k.ready &^= ops.Of(backend.Writable)
			b.events.End(deliver, &k.active, backend.Writable, slot, 0)
		}
		switch {
		case k.can(backend.Receive):
			read += b.receive(deliver, slot)
		case k.can(backend.Readable):
			k.ready &^= ops.Of(backend.Readable) // a Receive may follow, and needs no new edge
			b.events.End(deliver, &k.active, backend.Readable, slot, 0)
		}
		b.enqueue(slot)
	}
}

// receive reads once, so that a flooding socket waits its turn like the others.
func (b *epollBackend) receive(deliver backend.Deliver, slot uint32) int {
	k := b.sockets.At(slot)
	n, errno := k.read(b.buffer)
	switch {
	case n > 0:
		// A short read has emptied the socket, and new bytes raise a new edge.
		if n < len(b.buffer) && !k.readToEnd {
			k.ready &^= ops.Input
		}
		b.events.Received(deliver, slot, b.buffer[:n:n])
	case errno == unix.EAGAIN:
		k.ready &^= ops.Input
	case errno != unix.EINTR:
		b.events.End(deliver, &k.active, backend.Receive, slot, errno)
	}
	return n
}

func (b *epollBackend) Send(s backend.Socket, parts [][]byte) {
	b.sends.Push(ops.Send{Socket: s, Parts: parts})
}

func (b *epollBackend) Flush(deliver backend.Deliver) error {
	for n := b.sends.Len(); n > 0; n-- {
		s := b.sends.Pop()
		sent, errno := sys.Send(s.Socket.FD, s.Parts, &b.vector)
		b.events.Sent(deliver, s.Socket.Slot, sent, errno)
	}
	return nil
}

func (b *epollBackend) Wake() { b.poller.wake() }

func (b *epollBackend) Close(deliver backend.Deliver) error {
	for slot := range b.sockets.Len() {
		b.events.CancelAll(&b.sockets.At(slot).active, slot)
	}
	b.events.DeliverDeferred(deliver)
	return errors.Join(b.poller.close(), sys.Unmap(b.buffer))
}
