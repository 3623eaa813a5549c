package metrics

import (
	"sync"
	"time"

	"github.com/fairloop/fairloop/loop"
)

// minWindow keeps one scraper from shrinking another's window to nothing.
const minWindow = time.Second

// A ratioWindow measures the achieved ratio lately, since an average from the
// loop's start would hide a change.
type ratioWindow struct {
	mu     sync.Mutex
	start  loop.Stats // the reading that the ratio is measured from
	next   loop.Stats // replaces it once this is minWindow old
	nextAt time.Duration
}

// read returns the counters, and the ratio since an earlier reading that is at least
// minWindow old, or else since the loop's start.
func (w *ratioWindow) read(l *loop.Loop) (stats loop.Stats, achieved float64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	stats = l.Stats()
	if now := l.Now(); now-w.nextAt >= minWindow {
		w.start, w.next, w.nextAt = w.next, stats, now
	}
	return stats, stats.AchievedRatio(w.start)
}
