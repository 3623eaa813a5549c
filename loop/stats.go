package loop

import (
	"fmt"
	"sync/atomic"
	"time"
)

// A Phase is a part of a round.
type Phase uint8

// The phases. A flush belongs to the phase before it, and tail tasks to PhaseTasks.
const (
	PhaseSelect Phase = iota
	PhaseProcess
	PhaseTasks
)

const phaseBits = 2

// String returns the phase's name. It is goroutine-safe.
func (p Phase) String() string {
	if p > PhaseTasks {
		return fmt.Sprintf("Phase(%d)", p)
	}
	return [...]string{"select", "process", "tasks"}[p]
}

// Stats is a reading of a loop's counters, which run from its start. The fields
// are read one by one, so on a busy loop they may be a round apart.
type Stats struct {
	// PendingTasks includes tail tasks, and the due timers, controls and results
	// that have joined the queue. PendingTimers counts the timers that have not,
	// and leaves out the wheel.
	PendingTasks, PendingTimers int
	// Sockets is the number of connections, listeners, dials and UDP sockets.
	Sockets int

	Rounds uint64
	// WakeupsSent counts system calls, and WakeupsSaved the tasks that needed none.
	WakeupsSent, WakeupsSaved uint64
	// Rejections counts the tasks refused by a full queue.
	Rejections uint64
	Rebuilds   uint64

	IOTime, TaskTime time.Duration
	// TaskDelay is how long the loop lately took to get through its whole queue,
	// which is the wait of a task that joins it.
	TaskDelay time.Duration
	// TimerDelay is how overdue the earliest timer is that has yet to join the queue.
	TimerDelay time.Duration

	// HeldFor is how long one callback has now had the loop, or zero if that is less
	// than Config.SlowThreshold.
	HeldFor time.Duration
	// Phase began at PhaseSince.
	Phase      Phase
	PhaseSince time.Time
}

// AchievedRatio returns the percentage of busy time that went to I/O between an
// earlier reading and s, or zero if there was none. The zero Stats stands for the
// loop's start. It is goroutine-safe.
func (s Stats) AchievedRatio(earlier Stats) float64 {
	io, tasks := s.IOTime-earlier.IOTime, s.TaskTime-earlier.TaskTime
	if io+tasks <= 0 {
		return 0
	}
	return 100 * float64(io) / float64(io+tasks)
}

type counters struct {
	rounds, rebuilds            atomic.Uint64
	ioTime, taskTime, taskDelay atomic.Int64
	phase                       atomic.Int64 // its start in nanoseconds, above phaseBits of Phase
	jobs                        atomic.Int64
	unpublishedIO               time.Duration
}

// Stats reads the counters without disturbing the loop. It is goroutine-safe.
func (l *Loop) Stats() Stats {
	c := &l.stats
	phase, sent := c.phase.Load(), l.gate.Sent()
	now := l.Now()
	submitted := l.tasks.Tail() + l.tails.Tail()
	return Stats{
		PendingTasks:  l.tasks.Len() + l.tails.Len() + int(c.jobs.Load()),
		PendingTimers: l.timers.len(),
		Sockets:       int(l.io.sockets.Load()),
		Rounds:        c.rounds.Load(),
		WakeupsSent:   sent,
		WakeupsSaved:  submitted - min(sent, submitted),
		Rejections:    l.full.rejections.Load(),
		Rebuilds:      c.rebuilds.Load(),
		IOTime:        time.Duration(c.ioTime.Load()),
		TaskTime:      time.Duration(c.taskTime.Load()),
		TaskDelay:     time.Duration(c.taskDelay.Load()),
		Phase:         phaseOf(phase),
		TimerDelay:    max(now-time.Duration(l.timers.next.Load()), 0),
		HeldFor:       l.heldFor(),
		PhaseSince:    time.Now().Add(time.Duration(phase>>phaseBits) - now),
	}
}

func phaseOf(word int64) Phase { return Phase(word & (1<<phaseBits - 1)) }

func (l *Loop) enter(phase Phase) {
	if l.stats.phase.Store(int64(l.now)<<phaseBits | int64(phase)); phase != PhaseSelect {
		l.watch()
	}
}

// endRound publishes the round's counters.
func (c *counters) endRound() {
	if c.unpublishedIO > 0 {
		c.ioTime.Add(int64(c.unpublishedIO))
		c.unpublishedIO = 0
	}
	c.rounds.Add(1)
}

// publish records a task phase. Timing every task would cost more than queueing
// it, so the delay is measured on one task at a time, the last in the queue.
func (l *Loop) publish(used time.Duration) {
	r := &l.runner
	if jobs := int64(r.jobs.Len()); jobs != l.stats.jobs.Load() {
		l.stats.jobs.Store(jobs)
	}
	if used == 0 {
		return
	}
	l.stats.taskTime.Add(int64(used))
	started := l.tasks.Head() + r.jobsRun
	if r.probe == 0 {
		r.probe, r.probeSince = r.known+r.jobsRun+uint64(r.jobs.Len()), l.now-used
	}
	// A delay that is still growing shows as soon as it passes the last one.
	if delay := int64(l.now - r.probeSince); started >= r.probe || delay > l.stats.taskDelay.Load() {
		l.stats.taskDelay.Store(delay)
	}
	if started >= r.probe {
		r.probe = 0
	}
}
