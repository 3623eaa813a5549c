package pace

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"
)

const (
	// spellTasks is the length of a spell. Only a submitter that parks again shows
	// that it still waits for its answers.
	spellTasks = 4096
	// A spell of fewer tasks than this was not worth its polling.
	paidTasks = 512
	// A spell may poll for this many sleeps' worth beyond what it has saved. It needs
	// that at its start, for another thread to take over the parked submitter.
	advance = 100
	// A spell begins only after this many tasks in a row came singly, with no events between.
	minStreak = 8
	// A spell ends once submitters have lingered in vain this often.
	maxMisses = 8
)

// A Lingerer has a goroutine that submits one task at a time, and waits for each
// answer, stay until its task has run. The answer is then there before it can park.
// That goes on in spells, during which the loop polls for the next task.
//
// Methods that do not say they are goroutine-safe are the loop's.
type Lingerer struct {
	until atomic.Uint64 // the number of the spell's last task, or zero
	_     cpu.CacheLinePad

	finished atomic.Uint64 // the number of tasks that have run, during a spell
	misses   atomic.Int32
	_        cpu.CacheLinePad

	bet          Bet
	inSpell      bool
	streak       int
	first, tasks uint64 // how many had run at the spell's start, and have now
	credit       time.Duration
}

// Allow lets a zero Lingerer begin spells, given what a sleep costs.
func (g *Lingerer) Allow(sleepCost time.Duration) { g.bet.Prize = sleepCost }

// Wanted reports whether a spell is on. It is goroutine-safe.
func (g *Lingerer) Wanted() bool { return g.until.Load() != 0 }

// Over reports whether the submitter of the task with this number, counted from
// one, can go. It is goroutine-safe.
func (g *Lingerer) Over(task uint64) bool { return g.finished.Load() >= task || task > g.until.Load() }

// Missed records that a submitter has lingered in vain. It is goroutine-safe.
func (g *Lingerer) Missed() {
	if g.misses.Add(1) >= maxMisses {
		g.until.Store(0)
	}
}

// SawEvents records that the loop has more to do than serve a submitter.
func (g *Lingerer) SawEvents() { g.streak = 0 }

// Ran records a task phase that began with some tasks queued, and brought the
// number that have run to tasks.
func (g *Lingerer) Ran(queued, tasks uint64) {
	if tasks == g.tasks {
		return
	}
	if g.tasks, g.streak = tasks, min(g.streak+1, minStreak); queued > 1 {
		g.streak = 0
	}
	if !g.inSpell {
		return
	}
	g.credit = min(g.credit+g.bet.Prize/2, advance*g.bet.Prize)
	if g.finished.Store(tasks); tasks >= g.until.Load() {
		g.until.Store(0)
	}
}

// Idle is called when the loop runs out of work, with whether the last work came
// by a slow hand-over of its processor. It returns how long to poll for the
// submitter, and Polled must follow unless that is zero.
func (g *Lingerer) Idle(slowHandOver bool) time.Duration {
	switch {
	case g.inSpell && g.Wanted():
	case g.inSpell:
		g.end()
	case g.streak == minStreak && slowHandOver && g.bet.Take():
		g.misses.Store(0)
		g.inSpell, g.first, g.credit = true, g.tasks, advance*g.bet.Prize
		if g.until.Store(g.tasks + spellTasks); min(runtime.GOMAXPROCS(0), runtime.NumCPU()) == 1 {
			g.end() // the submitter would only keep the loop from running
		}
	}
	return g.credit
}

// Polled records how long the loop polled.
func (g *Lingerer) Polled(d time.Duration) {
	if g.credit -= d; g.credit <= 0 {
		g.end()
	}
}

func (g *Lingerer) end() {
	g.until.Store(0)
	g.inSpell, g.credit = false, 0
	if g.tasks-g.first >= paidTasks {
		g.bet.Settle(true, 0)
	} else {
		g.streak = 0
		g.bet.Settle(false, g.bet.Prize)
	}
}
