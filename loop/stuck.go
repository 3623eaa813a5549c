package loop

import (
	"fmt"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// profileLabel carries a loop's name in profiles.
	profileLabel = "fairloop.loop"
	// beatsPerThreshold spares the loop a store at each reading of its clock.
	beatsPerThreshold = 1024
	// After taking a stack the watchdog rests this many times as long as that took,
	// which is long in a process with very many goroutines.
	restPerStack = 20
)

// A StuckReport tells of a loop that is still held, past Config.SlowThreshold.
type StuckReport struct {
	Loop string
	// Duration is how long the loop had been held at the time of the report.
	Duration time.Duration
	// Stack is where the loop's goroutine was, in the format of a goroutine profile.
	Stack string
}

// A watchdog looks at the loop from a timer of the runtime. The loop sets that when
// it has work, and it lapses once the loop has had none, so an idle one has no tick.
type watchdog struct {
	beat     atomic.Int64 // about when the loop last read its clock
	nextBeat time.Duration
	armed    atomic.Bool

	mu       sync.Mutex // held throughout a look
	timer    *time.Timer
	reported int64 // the beat of the last report, plus one
	stopped  bool
}

func (l *Loop) beat() {
	l.watchdog.beat.Store(int64(l.now))
	l.watchdog.nextBeat = after(l.now, l.config.SlowThreshold/beatsPerThreshold)
}

// heldFor returns how long one step has had the loop, or zero if that is less than
// the threshold.
func (l *Loop) heldFor() time.Duration {
	if phaseOf(l.stats.phase.Load()) == PhaseSelect {
		return 0
	}
	if held := l.Now() - time.Duration(l.watchdog.beat.Load()); held >= l.config.SlowThreshold {
		return held
	}
	return 0
}

func (io *ioState) Held() bool { return io.loop.heldFor() > 0 }

// watch follows the start of a phase that runs the user's code.
func (l *Loop) watch() {
	w := &l.watchdog
	if w.armed.Load() || l.config.SlowThreshold == never || w.armed.Swap(true) {
		return
	}
	w.timer.Reset(l.config.SlowThreshold)
	l.waiter.yielder.RouseRuntime()
}

func (l *Loop) initWatchdog() {
	l.watchdog.timer = time.AfterFunc(never, l.inspect)
	l.watchdog.timer.Stop()
}

func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	w.timer.Stop()
}

// inspect reports the loop if it is held, once for each time, and sets the timer
// for the earliest moment at which it next could be.
func (l *Loop) inspect() {
	w := &l.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	// This mirrors enter, which stores the phase and then looks at armed.
	if w.armed.Store(false); phaseOf(l.stats.phase.Load()) == PhaseSelect || w.armed.Swap(true) {
		return
	}
	beat, wait := w.beat.Load(), l.config.SlowThreshold
	if l.heldFor() == 0 {
		wait = max(wait-(l.Now()-time.Duration(beat)), wait/8)
	} else if w.reported != beat+1 {
		start := time.Now()
		stack := l.stack()
		wait = max(wait, restPerStack*time.Since(start))
		if held := l.heldFor(); held > 0 && w.beat.Load() == beat {
			w.reported = beat + 1
			l.reportStuck(StuckReport{Loop: l.Name(), Duration: held, Stack: stack})
		}
	}
	w.timer.Reset(wait)
}

// stack finds the loop in a goroutine profile, which unlike runtime.Stack does not
// stop the world while it visits every goroutine.
func (l *Loop) stack() string {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder does not fail
	label := fmt.Sprintf("%q:%q", profileLabel, l.Name())
	var labelled, loops []string
	for record := range strings.SplitSeq(profile.String(), "\n\n") {
		ours := strings.Contains(record, label)
		if ours {
			labelled = append(labelled, record)
		}
		// Goroutines inherit the label, and a callback may have replaced it.
		if strings.Contains(record, "/loop.(*Loop).run+") && (ours || !strings.Contains(record, `"`+profileLabel+`"`)) {
			loops = append(loops, record)
		}
	}
	if loops == nil { // a very deep stack has lost its outer frames
		loops = labelled
	}
	return strings.Join(loops, "\n\n")
}

func (l *Loop) reportStuck(report StuckReport) {
	if l.config.OnStuck != nil {
		l.callHook(func() { l.config.OnStuck(report) })
	} else {
		l.config.Logger.Warn("the loop is stuck", "duration", report.Duration, "stack", report.Stack)
	}
}
