package uring

import (
	"errors"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/internal/fifo"
	"github.com/fairloop/fairloop/internal/ops"
	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/internal/table"
)

const (
	// One enter runs only about 20 deferred completions, so a poll enters again
	// until it has this many events, or has tried maxEnters times.
	batchEvents = 128
	maxEnters   = 8
	// Multishot operations complete many times for one submission.
	completionsPerEntry = 8
)

// ringBackend never calls back while it reaps: completions first move to queues
// of its own, which also keeps the kernel's queue from overflowing.
type ringBackend struct {
	ring    *driver
	buffers *bufferRing
	large   []byte // the one buffer that heavy streams are read into
	wakeFD  int32

	receiveLimit uint32 // multishotLimit, or zero where the kernel has none

	failure     error // of an enter, after which the kernel is not entered again
	capacity    int   // of the completion queue
	collected   int   // by the latest enter
	mayHoldMore bool  // the kernel may hold completions that did not fit

	sockets   table.Table[socket] // by slot
	underWay  int                 // operations that have not had their last event
	completed fifo.Queue[cqe]
	unarmed   fifo.Queue[uint32] // slots whose receive waits for the buffers to come back
	readable  fifo.Queue[uint32] // slots of heavy streams with input
	sends     sendBatch
	woken     bool
	wakeArmed bool

	events  ops.Events
	wait    waitArg // here and not on the stack, since it holds the address of timeout
	timeout timespec
}

func open(c Config) (backend.Backend, error) {
	runtime.LockOSThread()
	b := &ringBackend{wakeFD: -1, capacity: c.Entries * completionsPerEntry}
	if err := b.setUp(c); err != nil {
		return nil, errors.Join(explain(err), b.free())
	}
	return b, nil
}

func (b *ringBackend) setUp(c Config) (err error) {
	if b.ring, err = openDriver(uint32(c.Entries), setupFlags); err != nil {
		return err
	}
	if err := checkFeatures(b.ring.features); err != nil {
		return err
	}
	if b.buffers, err = newBufferRing(b.ring.fd, c.Buffers); err != nil {
		return err
	}
	if b.large, err = sys.Map(buffer.MaxRead); err != nil {
		return err
	}
	if b.wakeFD, err = sys.NewEvent(); err != nil {
		return err
	}
	// A seccomp profile can allow the set-up and still forbid entering.
	b.armWake()
	b.probeLimit()
	b.enter(nil)
	return b.failure
}

func (b *ringBackend) free() (err error) {
	if b.ring != nil {
		err = b.ring.close()
	}
	if b.buffers != nil {
		err = errors.Join(err, b.buffers.close())
	}
	if b.large != nil {
		err = errors.Join(err, sys.Unmap(b.large))
	}
	if b.wakeFD >= 0 {
		sys.Close(b.wakeFD)
	}
	runtime.UnlockOSThread()
	return err
}

// submit queues an entry, entering the kernel if that is needed to make room.
func (b *ringBackend) submit(entry sqe) {
	for b.failure == nil {
		if free := b.ring.next(); free != nil {
			*free = entry
			return
		}
		b.enter(nil)
	}
}

// enter calls the kernel and collects what it completed. The outcome is for a
// wait that ended without a completion.
func (b *ringBackend) enter(wait *waitArg) backend.Outcome {
	if b.failure != nil {
		return backend.Nothing
	}
	var flags uint32
	if b.ring.features&featNoIOWait != 0 {
		flags = enterNoIOWait // or an idle loop shows as iowait
	}
	errno := sys.Fault(sys.CallRingEnter)
	if errno == 0 {
		errno = b.ring.enter(wait, flags)
	}
	b.collected = 0
	b.ring.reap(b.collect)
	b.mayHoldMore = b.collected >= b.capacity || b.mayHoldMore && errno != 0
	switch errno {
	case 0:
	case unix.ETIME:
		return backend.TimedOut
	case unix.EINTR, unix.EAGAIN, unix.EBUSY, unix.ENOMEM:
		return backend.Woken // entries stay queued for the next enter
	default:
		b.failure = os.NewSyscallError("io_uring_enter", errno)
	}
	return backend.Nothing
}

func (b *ringBackend) needsEnter() bool { return b.failure == nil && b.ring.needsEnter() }

func (b *ringBackend) collect(c cqe) {
	b.collected++
	switch tag(c.userData).op() {
	case backend.Send:
		b.sends.results.Push(c)
	case tagWake:
		b.woken, b.wakeArmed = true, c.flags&cqeMore != 0
	case tagProbe:
		if c.errno() == unix.EBADF {
			b.receiveLimit = multishotLimit
		}
	case tagCancel: // it found nothing: the operation has ended by itself
	case backend.Receive:
		if !c.isInterruption() {
			b.sockets.At(tag(c.userData).slot()).undelivered++
		}
		b.completed.Push(c)
	default:
		b.completed.Push(c)
	}
}

func (b *ringBackend) armWake() {
	b.wakeArmed = true
	b.submit(sqe{opcode: opPollAdd, fd: b.wakeFD, len: pollMultishot, opFlags: pollEvents(unix.POLLIN), userData: newTag(tagWake, 0)})
}

func (b *ringBackend) Wake() { sys.Signal(b.wakeFD) }

func (b *ringBackend) hasWork() bool {
	return b.completed.Len()+b.unarmed.Len()+b.readable.Len() > 0
}

func (b *ringBackend) Wait(timeout time.Duration) (backend.Outcome, error) {
	if !b.wakeArmed {
		b.armWake()
	}
	outcome := backend.Nothing
	for n := 0; n < maxEnters && b.completed.Len() < batchEvents && b.needsEnter(); n++ {
		b.enter(nil)
	}
	if timeout != 0 && !b.woken && !b.hasWork() && b.failure == nil {
		b.wait.timespec = 0
		if timeout > 0 {
			b.timeout = timespec{int64(timeout / time.Second), int64(timeout % time.Second)}
			b.wait.timespec = address(&b.timeout)
		}
		outcome = b.enter(&b.wait)
	}
	if b.woken {
		outcome, b.woken = backend.Woken, false
	}
	if b.hasWork() {
		outcome = backend.Ready
	}
	return outcome, b.failure
}

func (b *ringBackend) Process(deliver backend.Deliver) {
	for n := b.completed.Len(); n > 0; n-- {
		switch c := b.completed.Pop(); tag(c.userData).op() {
		case backend.Receive:
			b.received(deliver, c)
		case tagHeavy:
			b.discardReports(c)
			b.readable.Push(tag(c.userData).slot()) // the read tells of any error
		case tagHangUp:
			b.hungUp(c)
		default:
			b.polled(deliver, c)
		}
	}
	b.buffers.publish()
	b.readHeavy(deliver)
	// More receives than buffers would only fail again.
	for n := min(b.unarmed.Len(), len(b.buffers.entries)); n > 0; n-- {
		b.resumeReceive(deliver, b.unarmed.Pop())
	}
}

func (b *ringBackend) Close(deliver backend.Deliver) error {
	for slot := range b.sockets.Len() {
		for op := range backend.Send {
			b.Cancel(op, backend.Socket{Slot: slot})
		}
	}
	// The kernel tears a ring down in the background, and until then an operation
	// would keep its socket open.
	for b.underWay > 0 && b.failure == nil {
		_, _ = b.Wait(backend.Forever) // the error is b.failure
		b.Process(deliver)
	}
	if b.failure != nil {
		b.abandon(deliver)
	}
	return errors.Join(b.failure, b.free())
}

// abandon ends the operations of a ring that cannot be entered. The kernel reads only
// during an enter, so every byte that it took is in a completion. A stream can therefore
// carry on, unless one of its completions may be out of reach.
func (b *ringBackend) abandon(deliver backend.Deliver) {
	b.Process(deliver)
	b.buffers.withdraw()
	for slot := uint32(0); b.underWay > 0; slot++ {
		for op := range backend.Send {
			switch k := b.sockets.At(slot); {
			case !k.active.Has(op):
			case op == backend.Receive && k.has(hasMultishot) && b.mayHoldMore:
				b.finish(deliver, op, slot, unix.EIO)
			default:
				b.finish(deliver, op, slot, unix.ECANCELED)
			}
		}
	}
}
