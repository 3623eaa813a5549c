package loop

import "time"

const wheelSlots = 1024

// A Timeout is a coarse, reusable timer on the loop's hashed wheel, for the many
// that are set and reset but seldom fire. It fires never early, and on an idle
// loop at most one Config.WheelTick late. Its methods take constant time, and are
// not goroutine-safe: call them on the loop.
type Timeout struct {
	loop       *Loop
	task       func()
	deadline   time.Duration
	filed      int64 // the tick whose slot holds it, or zero
	prev, next *Timeout
	set        bool
}

// NewTimeout returns a stopped timeout that runs task, which must not be nil. It
// is goroutine-safe.
func (l *Loop) NewTimeout(task func()) *Timeout { return &Timeout{loop: l, task: task} }

// Reset makes the timeout fire after delay, and not at any time set before. It is
// not goroutine-safe.
func (t *Timeout) Reset(delay time.Duration) {
	l := t.loop
	l.mustBeInLoop("Timeout.Reset")
	deadline := after(l.Now(), delay)
	// A later deadline is only noted. The timeout moves when its old tick comes.
	later := t.filed != 0 && deadline >= time.Duration(t.filed-1)*l.config.WheelTick
	if t.deadline, t.set = deadline, true; !later {
		l.wheel.unlink(t)
		l.wheel.file(t, l.config.WheelTick)
	}
}

// Stop keeps the timeout from firing, and reports whether it was set. It is not
// goroutine-safe.
func (t *Timeout) Stop() bool {
	t.loop.mustBeInLoop("Timeout.Stop")
	t.loop.wheel.unlink(t)
	wasSet := t.set
	t.set = false
	return wasSet
}

func (t *Timeout) run(l *Loop) (again bool) {
	// While it waited in the task queue it may have been stopped or reset.
	if t.set && t.filed == 0 && t.deadline <= l.now {
		t.set = false
		l.runTimerTask(oneShotTimer, t.task)
	}
	return false
}

type wheelSlot struct {
	first    *Timeout
	earliest int64 // no timeout here is filed under an earlier tick
}

// A wheel hashes timeouts into slots by their tick. It knows the earliest tick in
// use, so the loop sleeps until then rather than ticking.
type wheel struct {
	slots  *[wheelSlots]wheelSlot // made on first use
	next   time.Duration          // nothing expires before this
	opened *Timeout               // what is left of the slot that is expiring
	stale  bool                   // next may be earlier than it need be
}

// file links t under the first tick after its deadline.
func (w *wheel) file(t *Timeout, tickLength time.Duration) {
	if t.deadline > never-tickLength {
		return // no clock gets there
	}
	if w.slots == nil {
		w.slots = new([wheelSlots]wheelSlot)
	}
	t.filed = int64(t.deadline/tickLength) + 1
	slot := &w.slots[t.filed%wheelSlots]
	if t.next = slot.first; t.next == nil {
		slot.earliest = t.filed
	} else {
		t.next.prev, slot.earliest = t, min(slot.earliest, t.filed)
	}
	slot.first = t
	w.next = min(w.next, time.Duration(t.filed)*tickLength)
}

func (w *wheel) unlink(t *Timeout) {
	if t.filed == 0 {
		return
	}
	if t.next != nil {
		t.next.prev = t.prev
	}
	if t.prev != nil {
		t.prev.next = t.next
	} else if t == w.opened {
		w.opened = t.next
	} else {
		w.slots[t.filed%wheelSlots].first = t.next
		w.stale = w.stale || t.next == nil
	}
	t.prev, t.next, t.filed = nil, nil, 0
}

// expire looks at up to limit timeouts, earliest slot first, and moves those that
// are due to the task queue.
func (w *wheel) expire(r *runner, now, tickLength time.Duration, limit int) {
	for ; limit > 0 && (w.opened != nil || w.openSlot(now, tickLength)); limit-- {
		t := w.opened
		if w.unlink(t); t.deadline <= now {
			r.enqueue(t)
		} else {
			w.file(t, tickLength)
		}
	}
}

// openSlot empties the earliest due slot into opened, and reports whether there was one.
func (w *wheel) openSlot(now, tickLength time.Duration) bool {
	if w.next > now {
		return false
	}
	from, last := int64(w.next/tickLength), int64(now/tickLength)
	for tick := from; tick <= min(last, from+wheelSlots-1); tick++ {
		if slot := &w.slots[tick%wheelSlots]; slot.first != nil && slot.earliest <= last {
			w.opened, slot.first, w.next = slot.first, nil, time.Duration(tick)*tickLength
			return true
		}
	}
	w.stale = true
	w.lookAhead(tickLength)
	return false
}

// lookAhead moves next to the earliest tick in use.
func (w *wheel) lookAhead(tickLength time.Duration) {
	if !w.stale || w.opened != nil {
		return
	}
	w.next, w.stale = never, false
	for i := range w.slots {
		if slot := &w.slots[i]; slot.first != nil {
			w.next = min(w.next, time.Duration(slot.earliest)*tickLength)
		}
	}
}
