package loop

import "sync"

// Hold keeps a shutdown in its draining state, up to its deadline, until release
// is called. Both are goroutine-safe, and a second release does nothing.
func (l *Loop) Hold() (release func()) {
	if l.io.Hold() != nil {
		return func() {}
	}
	return sync.OnceFunc(l.io.Release)
}

func (io *ioState) Hold() error {
	s := &io.loop.shutdown
	s.mu.Lock()
	defer s.mu.Unlock()
	if io.loop.State() >= Stopping {
		return ErrClosed
	}
	s.holds.Add(1)
	return nil
}

func (io *ioState) Release() {
	if l := io.loop; l.shutdown.holds.Add(-1) == 0 && l.State() == Draining {
		l.nudge()
	}
}

// A timerKind says whether a loop is running a timer's task.
type timerKind uint8

const (
	noTimer timerKind = iota
	oneShotTimer
	periodicTimer
)

func (l *Loop) runTimerTask(kind timerKind, task func()) {
	l.runner.timer = kind
	l.guard(task)
	l.runner.timer = noTimer
}

func (io *ioState) Admit() error { return io.loop.admit(false) }

// admit keeps timers from prolonging a shutdown for ever. They may start pool work
// and dials only while a client or a Hold remains, whose request may depend on them.
// A periodic one may not start work that would keep a connection open.
func (l *Loop) admit(holdsConnection bool) error {
	switch l.State() {
	case Running:
		return nil
	case Stopping, Terminated:
		return ErrClosed
	}
	caller := currentLoop()
	if caller == nil || caller.runner.timer == noTimer {
		return nil
	}
	if holdsConnection && caller.runner.timer == periodicTimer {
		return ErrClosed
	}
	for _, partner := range l.shutdown.partners.loops {
		if partner.shutdown.holds.Load() > partner.shutdown.workHolds.Load() {
			return nil
		}
	}
	return ErrClosed
}

func (l *Loop) holdForWork(holdsConnection bool) error {
	if err := l.admit(holdsConnection); err != nil {
		return err
	}
	if err := l.io.Hold(); err != nil {
		return err
	}
	l.shutdown.workHolds.Add(1)
	return nil
}

func (l *Loop) releaseForWork() {
	l.shutdown.workHolds.Add(-1)
	l.io.Release()
}
