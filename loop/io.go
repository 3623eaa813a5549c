package loop

import (
	"log/slog"
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/fifo"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/table"
)

const (
	// maxFlushPasses bounds a flush whose results keep producing output.
	maxFlushPasses = 4
	// flushersPerStep cuts a large flush into steps short enough to earn in full.
	flushersPerStep = 128
)

// ioState is the loop's side of its sockets. It provides [loopio.Services].
type ioState struct {
	loop    *Loop
	backend backend.Backend
	owners  table.Table[loopio.Owner] // by slot
	free    []uint32
	sockets atomic.Int64
	ready   bool // the backend has events for process

	onEvent, onSent backend.Deliver // bound once, so that a round does not allocate

	dirty   fifo.Queue[loopio.Flusher]
	senders fifo.Queue[loopio.BulkSender]
	steps   fifo.Queue[func()]

	_          cpu.CacheLinePad
	dirtyInbox inbox[loopio.Flusher]
	stepInbox  inbox[func()]
	_          cpu.CacheLinePad
}

// anchor has no exported name, so neither has the field that embeds it.
type anchor = loopio.Anchor //nolint:unused // loopio.Of uses its method

func (io *ioState) init(l *Loop) {
	io.loop, io.onEvent, io.onSent = l, io.deliverEvent, io.deliver
	*loopio.Of(l) = loopio.IO{Services: io, ReportPanic: l.reportPanic}
}

func (io *ioState) Backend() backend.Backend { return io.backend }

func (io *ioState) Logger() *slog.Logger { return io.loop.config.Logger }

func (io *ioState) Attach(owner loopio.Owner) (slot uint32, err error) {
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

func (io *ioState) Detach(slot uint32) {
	*io.owners.At(slot) = nil
	io.free = append(io.free, slot)
	io.sockets.Add(-1)
}

func (io *ioState) RequestFlush(f loopio.Flusher) {
	if io.loop.InLoop() {
		io.dirty.Push(f)
		return
	}
	io.dirtyInbox.put(f)
	io.loop.wake()
}

// due reports whether there is I/O to do that needs no event.
func (io *ioState) due() bool { return io.flushDue() || io.stepsDue() || io.senders.Len() > 0 }

func (io *ioState) flushDue() bool { return io.dirty.Len() > 0 || io.dirtyInbox.pending.Load() }

func (io *ioState) deliver(event *backend.Event) { (*io.owners.At(event.Slot)).Complete(event) }

func (io *ioState) deliverEvent(event *backend.Event) {
	l := io.loop
	l.share.note(event)
	io.deliver(event)
	l.chargeIO()
}

// chargeIO counts the time since the last tick as I/O.
func (l *Loop) chargeIO() {
	elapsed := l.tick()
	l.countIO(elapsed)
	if elapsed >= l.config.SlowThreshold && loopio.Of(l).Culprit != nil {
		l.reportSlow(elapsed, loopio.Of(l).Culprit)
	}
	loopio.Of(l).Culprit = nil
}

// process delivers the events that select found.
func (l *Loop) process() {
	l.enter(PhaseProcess)
	l.waiter.ranCode = true
	l.lingerer.SawEvents()
	l.io.backend.Process(l.io.onEvent)
	if !l.io.flushDue() {
		l.chargeIO() // or else the flush reads the clock
	}
}

// flush hands the output of a phase to the kernel.
func (l *Loop) flush() {
	io := &l.io
	loopio.Of(l).FlushLoad = 0
	for pass := 0; pass < maxFlushPasses && io.flushDue(); pass++ {
		io.dirtyInbox.moveTo(&io.dirty)
		for left := io.dirty.Len(); left > 0; left -= flushersPerStep {
			for range min(left, flushersPerStep) {
				if io.dirty.Pop().Flush(); loopio.Of(l).Culprit != nil {
					l.chargeIO()
				}
			}
			l.flushBackend()
		}
	}
}

func (l *Loop) flushBackend() {
	if err := l.io.backend.Flush(l.io.onSent); err != nil {
		l.repair.failure = err
	}
	l.chargeIO()
}
