package loop

import (
	"time"

	"github.com/fairloop/fairloop/backend"
)

const (
	// rebuildAfter is how many blocking waits in a row may end for no reason.
	rebuildAfter = 512
	// After a failed rebuild the loop waits this long, doubling, for the next try.
	minRebuildDelay = 100 * time.Millisecond
	maxRebuildDelay = 30 * time.Second
	// brokenPause takes the place of the sleep that a broken backend does not give.
	brokenPause = time.Millisecond
)

type repair struct {
	emptyWaits     int
	failure        error // from the backend
	delay, nextTry time.Duration
}

// noteWait counts the blocking waits that end for no reason.
func (l *Loop) noteWait(outcome backend.Outcome) {
	r := &l.repair
	if outcome != backend.Nothing {
		r.emptyWaits = 0
		return
	}
	if r.emptyWaits++; r.emptyWaits >= rebuildAfter || r.failure != nil {
		if !l.rebuild() {
			time.Sleep(brokenPause)
			l.tick()
		}
	}
}

// rebuild replaces the backend, and reports whether it could. Closing the old one
// delivers what it had already read and ends each operation as cancelled, which
// makes its owner start it again, by then on the new one.
func (l *Loop) rebuild() bool {
	r := &l.repair
	if l.now < r.nextTry {
		return false
	}
	defer l.tick() // a rebuild is neither I/O time nor task time
	replacement, err := l.choice.factory()
	if err != nil {
		r.delay = min(max(2*r.delay, minRebuildDelay), maxRebuildDelay)
		r.nextTry = l.now + r.delay
		l.config.Logger.Error("cannot rebuild the backend, keeping the old one", "error", err, "retry", r.delay)
		return false
	}
	l.config.Logger.Warn("rebuilding the backend", "empty_waits", r.emptyWaits, "error", r.failure)
	if r.failure != nil {
		r.nextTry = l.now + minRebuildDelay // the replacement may fail in the same way
	}
	*r = repair{nextTry: r.nextTry}
	l.gate.Settle()
	old := l.io.backend
	l.io.backend, l.io.ready = replacement, false
	if err := old.Close(l.io.onEvent); err != nil {
		l.config.Logger.Error("closing the old backend", "error", err)
	}
	if l.State() != Running {
		l.nudge() // the last socket may just have closed
	}
	l.stats.rebuilds.Add(1)
	return true
}
