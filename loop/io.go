package loop

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/table"
)

// maxFlushPasses bounds a flush whose results keep producing output.
const maxFlushPasses = 4

// An Owner is what a socket's events go to. Its methods are called on the loop.
type Owner interface {
	// Complete handles an event. An operation that ends with ECANCELED unasked
	// was cut off by a rebuild, and is to be started again.
	Complete(*backend.Event)
	// Stop reports that shutdown has reached a stage, perhaps more than once or
	// skipping earlier ones. The loop ends when every owner has detached.
	Stop(Stage)
}

// A Flusher has output to hand to the backend.
type Flusher interface {
	// Flush is called on the loop, once for each request.
	Flush()
}

// IO is the side of a loop that package transport, or another like it, builds on.
// Applications do not need it.
type IO struct {
	loop    *Loop
	backend backend.Backend
	owners  table.Table[Owner] // by slot
	free    []uint32
	sockets atomic.Int64
	ready   bool // the backend has events for process
	culprit any  // the user's code that ran last

	onEvent, onSent backend.Deliver // bound once, so that a round does not allocate

	dirty, flushing []Flusher
	remote          struct {
		sync.Mutex
		dirty   []Flusher
		pending atomic.Bool
	}
}

// IO returns the loop's interface for transports. It is goroutine-safe.
func (l *Loop) IO() *IO { return &l.io }

func (io *IO) init(l *Loop) {
	io.loop, io.onEvent, io.onSent = l, io.deliverEvent, io.deliver
}

// Backend returns the current backend, which a rebuild replaces. Owners use its
// Start, Cancel and Release, and its Send from a Flush. It is not goroutine-safe.
func (io *IO) Backend() backend.Backend { return io.backend }

// Attach gives an owner the slot that names its socket. It is not goroutine-safe.
func (io *IO) Attach(owner Owner) (slot uint32, err error) {
	if io.loop.State() >= Stopping {
		return 0, ErrClosed
	}
	if last := len(io.free) - 1; last >= 0 {
		slot, io.free = io.free[last], io.free[:last]
	} else {
		slot = io.owners.Len()
	}
	*io.owners.At(slot) = owner
	io.sockets.Add(1)
	io.loop.noteAttached(slot)
	return slot, nil
}

// Detach frees a slot whose socket has been released. It is not goroutine-safe.
func (io *IO) Detach(slot uint32) {
	*io.owners.At(slot) = nil
	io.free = append(io.free, slot)
	io.sockets.Add(-1)
}

// RequestFlush has f called at the end of the current phase, or of the next one.
// It is goroutine-safe.
func (io *IO) RequestFlush(f Flusher) {
	if io.loop.InLoop() {
		io.dirty = append(io.dirty, f)
		return
	}
	io.remote.Lock()
	io.remote.dirty = append(io.remote.dirty, f)
	first := len(io.remote.dirty) == 1
	if first {
		io.remote.pending.Store(true)
	}
	io.remote.Unlock()
	if first {
		io.loop.wake()
	}
}

// Logger returns the loop's logger. It is goroutine-safe.
func (io *IO) Logger() *slog.Logger { return io.loop.config.Logger }

// Guard runs call, which enters the user's code: a handler or a function. A panic
// is reported and returned, and code is named if it is slow. It is not
// goroutine-safe.
func (io *IO) Guard(code any, call func()) (err error) {
	returned := false
	defer func() {
		if !returned {
			err = io.loop.reportPanic(recover())
		}
	}()
	io.culprit = code
	call()
	returned = true
	return nil
}

func (io *IO) flushDue() bool { return len(io.dirty) > 0 || io.remote.pending.Load() }

func (io *IO) deliver(event *backend.Event) { (*io.owners.At(event.Slot)).Complete(event) }

func (io *IO) deliverEvent(event *backend.Event) {
	l := io.loop
	l.share.note(event)
	io.deliver(event)
	l.chargeIO()
}

// chargeIO counts the time since the last tick as I/O.
func (l *Loop) chargeIO() {
	elapsed := l.tick()
	l.countIO(elapsed)
	if elapsed >= l.config.SlowThreshold && l.io.culprit != nil {
		l.reportSlow(elapsed, l.io.culprit)
	}
	l.io.culprit = nil
}

// process delivers the events that select found.
func (l *Loop) process() {
	l.enter(PhaseProcess)
	l.io.backend.Process(l.io.onEvent)
	if !l.io.flushDue() {
		l.chargeIO() // or else the flush reads the clock
	}
}

// flush hands the output of a phase to the kernel.
func (l *Loop) flush() {
	io := &l.io
	for pass := 0; pass < maxFlushPasses && io.flushDue(); pass++ {
		io.flushing, io.dirty = io.dirty, io.flushing[:0]
		if io.remote.pending.Load() {
			io.remote.Lock()
			io.flushing = append(io.flushing, io.remote.dirty...)
			clear(io.remote.dirty)
			io.remote.dirty = io.remote.dirty[:0]
			io.remote.pending.Store(false)
			io.remote.Unlock()
		}
		for i, f := range io.flushing {
			io.flushing[i] = nil
			if f.Flush(); io.culprit != nil {
				l.chargeIO()
			}
		}
		if err := io.backend.Flush(io.onSent); err != nil {
			l.repair.failure = err
		}
		l.chargeIO()
	}
}
