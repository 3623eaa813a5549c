package epoll

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/backend/kernel"
	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/internal/fifo"
	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/internal/table"
)

type send struct {
	socket backend.Socket
	parts  [][]byte
}

type epollBackend struct {
	poller  *poller
	sockets table.Table[socket] // by slot
	ready   fifo.Queue[uint32]  // slots with an operation that can advance
	ended   fifo.Queue[backend.Event]
	sends   fifo.Queue[send]
	vector  sys.Vector
	buffer  []byte
	event   backend.Event
}

// New returns an epoll backend.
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
	k.active |= bit(op)
	if errno := k.watch(b.poller, op, s.Slot); errno != 0 {
		b.end(op, s.Slot, errno)
	}
	b.enqueue(s.Slot)
}

func (b *epollBackend) Cancel(op backend.Op, s backend.Socket) {
	b.end(op, s.Slot, unix.ECANCELED)
}

// end stops op if it is under way, and leaves its last event for Process.
func (b *epollBackend) end(op backend.Op, slot uint32, errno syscall.Errno) {
	if k := b.sockets.At(slot); k.active&bit(op) != 0 {
		k.active &^= bit(op)
		b.ended.Push(backend.Event{Slot: slot, Op: op, Err: errno})
	}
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

func (b *epollBackend) hasWork() bool { return b.ready.Len()+b.ended.Len() > 0 }

func (b *epollBackend) enqueue(slot uint32) {
	if k := b.sockets.At(slot); !k.queued && k.runnable() != 0 {
		k.queued = true
		b.ready.Push(slot)
	}
}

func (b *epollBackend) Process(deliver backend.Deliver) {
	b.deliverEnded(deliver)
	var intake buffer.Intake
	for n := min(b.ready.Len(), maxEvents); n > 0 && !intake.Full(); n-- {
		slot := b.ready.Pop()
		k := b.sockets.At(slot)
		if k.queued = false; k.can(backend.Writable) {
			k.ready &^= bit(backend.Writable)
			b.finish(deliver, backend.Writable, slot, 0)
		}
		switch {
		case k.can(backend.Receive):
			intake.Add(b.receive(deliver, slot))
		case k.can(backend.Readable):
			k.ready &^= bit(backend.Readable) // a Receive may follow, and needs no new edge
			b.finish(deliver, backend.Readable, slot, 0)
		}
		b.enqueue(slot)
	}
}

func (b *epollBackend) deliverEnded(deliver backend.Deliver) {
	for n := b.ended.Len(); n > 0; n-- {
		b.event = b.ended.Pop()
		deliver(&b.event)
	}
}

func (b *epollBackend) finish(deliver backend.Deliver, op backend.Op, slot uint32, errno syscall.Errno) {
	b.sockets.At(slot).active &^= bit(op)
	b.event = backend.Event{Slot: slot, Op: op, Err: errno}
	deliver(&b.event)
}

// receive reads once, so that a flooding socket waits its turn like the others.
func (b *epollBackend) receive(deliver backend.Deliver, slot uint32) int {
	k := b.sockets.At(slot)
	n, errno := k.read(b.buffer)
	switch {
	case n > 0:
		// A short read has emptied the socket, and new bytes raise a new edge.
		if n < len(b.buffer) && !k.readToEnd {
			k.ready &^= inputOps
		}
		b.event = backend.Event{Slot: slot, Op: backend.Receive, More: true, Data: b.buffer[:n:n]}
		deliver(&b.event)
	case errno == unix.EAGAIN:
		k.ready &^= inputOps
	case errno != unix.EINTR:
		b.finish(deliver, backend.Receive, slot, errno)
	}
	return n
}

func (b *epollBackend) Send(s backend.Socket, parts [][]byte) { b.sends.Push(send{s, parts}) }

func (b *epollBackend) Flush(deliver backend.Deliver) error {
	for n := b.sends.Len(); n > 0; n-- {
		s := b.sends.Pop()
		sent, errno := sys.Send(s.socket.FD, s.parts, &b.vector)
		b.event = backend.Event{Slot: s.socket.Slot, Op: backend.Send, N: sent, Err: errno}
		deliver(&b.event)
	}
	return nil
}

func (b *epollBackend) Wake() { b.poller.wake() }

func (b *epollBackend) Close(deliver backend.Deliver) error {
	for slot := range b.sockets.Len() {
		for op := range backend.Send {
			b.end(op, slot, unix.ECANCELED)
		}
	}
	b.deliverEnded(deliver)
	return errors.Join(b.poller.close(), sys.Unmap(b.buffer))
}
