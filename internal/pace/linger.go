package pace

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"
)

const (
	// slowHandOff is the least time that makes a yield worth avoiding.
	slowHandOff = 5 * time.Microsecond
	// A streak of n slow hand-offs earns 2ⁿ tasks of lingering. When those have run,
	// the next hand-off shows that the submitter still waits for its answers.
	minStreak, maxStreak = 4, 12
	// More than maxMisses put off the next try by a number of hand-offs, which
	// doubles up to maxPenalty.
	maxMisses, maxPenalty = 8, 4096
)

// A Lingerer decides when a submitter should stay until its task has run.
//
// A goroutine that submits a task and waits for the answer parks, and the task readies
// it on the loop's own processor. On a locked thread, handing that over takes two
// thread switches. If the submitter lingers, its answer is there before it can park.
//
// Methods that do not say they are goroutine-safe are the loop's.
type Lingerer struct {
	wanted atomic.Bool
	_      cpu.CacheLinePad

	finished atomic.Uint64 // the number of tasks that have run, while wanted
	gaveUp   atomic.Bool
	_        cpu.CacheLinePad

	credit, streak, misses, penalty int
	lone                            bool // the last phase had one task, and no yield has followed
}

// Wanted reports whether submitters should linger. It is goroutine-safe.
func (g *Lingerer) Wanted() bool { return g.wanted.Load() }

// Over reports whether a submitter that awaits this many tasks can go. It is
// goroutine-safe.
func (g *Lingerer) Over(tasks uint64) bool { return g.finished.Load() >= tasks || !g.Wanted() }

// GiveUp records that a submitter has lingered in vain. It is goroutine-safe.
func (g *Lingerer) GiveUp() { g.gaveUp.Store(true) }

// RanTasks records a task phase that began with some tasks queued, and brought the
// total to finished. It reports that lingering has just run out.
func (g *Lingerer) RanTasks(queued, finished uint64) (ranOut bool) {
	if g.credit > 0 && g.gaveUp.Load() {
		g.gaveUp.Store(false)
		g.miss()
	}
	switch g.lone = queued == 1; {
	case !g.lone:
		g.End()
	case g.credit > 1:
		g.credit--
		g.finished.Store(finished)
	case g.credit == 1:
		g.credit, g.streak, g.penalty = 0, min(g.streak+1, maxStreak), g.penalty/2
		g.wanted.Store(false)
		return true
	}
	return false
}

// HandOff calls yield, which lets a waiting goroutine run and returns how long that took.
func (g *Lingerer) HandOff(yield func() time.Duration) {
	lone := g.lone
	switch g.lone = false; {
	case !lone:
	case g.credit > 0:
		g.miss()
	case g.streak >= minStreak && SpareProcessor():
		g.credit, g.misses = 1<<g.streak, 0
		g.wanted.Store(true)
	}
	switch slow := yield() >= slowHandOff; {
	case !lone || g.credit > 0:
	case slow:
		g.streak = min(g.streak+1, maxStreak)
	case g.streak > 0:
		g.streak--
	}
}

// miss notes that lingering has not helped: the task took too long, or it
// readied someone other than its submitter.
func (g *Lingerer) miss() {
	if g.misses++; g.misses > maxMisses {
		g.End()
		g.streak, g.penalty = -g.penalty, min(2*g.penalty+1, maxPenalty)
	}
}

// End stops lingering until there is a new streak.
func (g *Lingerer) End() {
	if g.streak = min(g.streak, 0); g.credit > 0 {
		g.credit = 0
		g.wanted.Store(false)
	}
}

// SpareProcessor reports whether a goroutine can poll for a loop's work without
// keeping the loop from doing it.
func SpareProcessor() bool { return runtime.GOMAXPROCS(0) > 1 }
