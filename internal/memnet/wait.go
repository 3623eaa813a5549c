package memnet

import (
	"net"
	"os"
	"sync"
	"time"
)

// A waiter is what every kind of socket has in order to wait. Its lock is the network's.
type waiter struct {
	changed   sync.Cond
	closed    bool
	deadlines [2]time.Time // for reading and writing
	timers    [2]*time.Timer
}

// lock returns w, for "defer w.lock().unlock()".
func (w *waiter) lock() *waiter {
	w.changed.L.Lock()
	return w
}

func (w *waiter) unlock() { w.changed.L.Unlock() }

// until waits for ready, unless the socket closes or its deadline passes. The caller holds
// the lock.
func (w *waiter) until(write bool, ready func() bool) error {
	for {
		deadline := w.deadlines[side(write)]
		switch {
		case w.closed:
			return net.ErrClosed
		case !deadline.IsZero() && !time.Now().Before(deadline):
			return os.ErrDeadlineExceeded
		case ready():
			return nil
		}
		w.changed.Wait()
	}
}

func (w *waiter) alert() {
	defer w.lock().unlock()
	w.changed.Broadcast()
}

func side(write bool) int {
	if write {
		return 1
	}
	return 0
}

func (w *waiter) setDeadline(write bool, deadline time.Time) error {
	defer w.lock().unlock()
	if w.closed {
		return net.ErrClosed
	}
	i := side(write)
	w.stopTimer(i)
	if w.deadlines[i] = deadline; time.Now().Before(deadline) {
		w.timers[i] = time.AfterFunc(time.Until(deadline), w.alert)
	}
	w.changed.Broadcast()
	return nil
}

func (w *waiter) stopTimer(i int) {
	if w.timers[i] != nil {
		w.timers[i].Stop()
		w.timers[i] = nil
	}
}

// SetReadDeadline is that of net.Conn.
func (w *waiter) SetReadDeadline(deadline time.Time) error { return w.setDeadline(false, deadline) }

// SetWriteDeadline is that of net.Conn.
func (w *waiter) SetWriteDeadline(deadline time.Time) error { return w.setDeadline(true, deadline) }

// SetDeadline is that of net.Conn.
func (w *waiter) SetDeadline(deadline time.Time) error {
	_ = w.setDeadline(false, deadline) // it fails as the next does
	return w.setDeadline(true, deadline)
}

// shut marks the socket closed, and fails if it already was. The caller holds the lock.
func (w *waiter) shut() error {
	if w.closed {
		return net.ErrClosed
	}
	w.closed = true
	w.stopTimer(0)
	w.stopTimer(1)
	w.changed.Broadcast()
	return nil
}
