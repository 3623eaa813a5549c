package loop

import (
	"time"

	"github.com/fairloop/fairloop/internal/loopio"
)

const (
	// turnLength is how long one kind of bulk work may go on in a round.
	turnLength = time.Millisecond
	// maxPieces ends a turn too, since an injected clock may stand still.
	maxPieces = 1024
	// timersPerBatch are moved between two readings of the clock.
	timersPerBatch = 128
)

func (io *ioState) Step(fn func()) error {
	if !io.stepInbox.put(fn) {
		return ErrClosed
	}
	io.loop.wake()
	return nil
}

func (io *ioState) RequestTurn(sender loopio.BulkSender) {
	io.loop.mustBeInLoop("RequestTurn")
	io.senders.Push(sender)
}

func (io *ioState) stepsDue() bool { return io.steps.Len() > 0 || io.stepInbox.pending.Load() }

// runSteps gives the library's own work its turn.
func (l *Loop) runSteps() {
	io := &l.io
	if !io.stepsDue() {
		return
	}
	l.enter(PhaseProcess)
	l.share.hadEvents = true
	io.stepInbox.moveTo(&io.steps)
	end := after(l.now, turnLength)
	for n := min(io.steps.Len(), maxPieces); n > 0 && l.now < end; n-- {
		l.guard(io.steps.Pop())
		l.chargeIO()
	}
}

// sendBulk gives the backlogs of output their turn.
func (l *Loop) sendBulk() {
	io := &l.io
	if io.senders.Len() == 0 {
		return
	}
	l.enter(PhaseProcess)
	l.share.hadEvents = true
	end := after(l.now, turnLength)
	for n := 0; n < maxPieces && io.senders.Len() > 0 && l.now < end; n++ {
		io.senders.Pop().TakeTurn()
		l.flushBackend()
		l.flush()
	}
}

// moveDueTimers gives due timers and timeouts their turn at joining the task queue.
// That is the library's own work, so it counts as I/O.
func (l *Loop) moveDueTimers() {
	if l.deadline() > l.now {
		return
	}
	l.gather()
	now, end := l.now, after(l.now, turnLength)
	for n := 0; n < maxPieces && l.deadline() <= now && l.now < end; n++ {
		l.timers.expire(&l.runner, now, timersPerBatch)
		l.wheel.expire(&l.runner, now, l.config.WheelTick, timersPerBatch)
		l.countIO(l.tick())
	}
}
