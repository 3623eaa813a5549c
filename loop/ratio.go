package loop

import (
	"fmt"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/backend"
)

const (
	// noIOSlice is the least budget of a round without I/O events.
	noIOSlice = 50 * time.Microsecond
	// maxRepayment is the most I/O time that tasks wait for having overrun.
	maxRepayment = time.Millisecond
	// maxEarningStep is the most that one step of I/O counts for. Beyond it the
	// process was paused or a handler was slow, and I/O has waited enough.
	maxEarningStep = 5 * time.Millisecond
)

// A share divides the loop's time between I/O and tasks.
type share struct {
	ioTime    time.Duration // since the last task phase
	hadEvents bool          // or steps, or turns of bulk output
	carry     time.Duration // task time past earlier deadlines
}

func (s *share) note(event *backend.Event) {
	if event.Err != syscall.ECANCELED {
		s.hadEvents = true
	}
}

func (l *Loop) countIO(elapsed time.Duration) {
	l.share.ioTime += min(elapsed, maxEarningStep)
	l.stats.unpublishedIO += elapsed
}

func earned(ioTime time.Duration, ratio int) time.Duration {
	return ioTime * time.Duration(100-ratio) / time.Duration(ratio)
}

// budget ends the round's I/O and returns the time for its tasks: never for no
// limit, and less than zero while they still owe time and none may run.
func (s *share) budget(ratio int) time.Duration {
	round := *s
	*s = share{}
	switch {
	case ratio == 100:
		return never
	case !round.hadEvents:
		return max(noIOSlice, earned(round.ioTime, ratio))
	default:
		return earned(round.ioTime, ratio) - min(round.carry, earned(maxRepayment, ratio))
	}
}

// spend records what the tasks took of their budget. Unused time is dropped.
func (s *share) spend(budget, used time.Duration) { s.carry = max(used-budget, 0) }

func checkRatio(ratio int) error {
	if ratio < 1 || ratio > 100 {
		return fmt.Errorf("loop: I/O ratio %d is outside 1 to 100", ratio)
	}
	return nil
}

// IORatio returns the current I/O ratio. It is goroutine-safe.
func (l *Loop) IORatio() int { return int(l.ratio.Load()) }

// SetIORatio changes the I/O ratio, 1 to 100, from the next task phase on. It is
// goroutine-safe.
func (l *Loop) SetIORatio(ratio int) error {
	if err := checkRatio(ratio); err != nil {
		return err
	}
	l.ratio.Store(int32(ratio))
	return nil
}
