package loop

import (
	"math"
	"testing"
	"time"

	"github.com/petermattis/goid"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fairloop/fairloop/internal/property"
)

func TestWheelKeepsEveryDeadline(t *testing.T) {
	const tick, lap = 10, 10 * wheelSlots
	// These land on and beside the ticks of the same few slots, on different laps.
	spans := rapid.Custom(func(t *rapid.T) time.Duration {
		return time.Duration(rapid.IntRange(0, 3).Draw(t, "laps")*lap + rapid.IntRange(0, 3*tick).Draw(t, "rest"))
	})
	property.Check(t, func(t *rapid.T) {
		l := new(Loop) // never started: the test turns its wheel
		l.config = Config{WheelTick: tick, Clock: func() time.Duration { return l.now }}
		l.wheel.next, l.goroutine = never, goid.Get()
		deadlines := map[int]time.Duration{}
		timeouts := make([]*Timeout, 6)
		for i := range timeouts {
			timeouts[i] = l.NewTimeout(func() {
				deadline, set := deadlines[i]
				if delete(deadlines, i); !set || deadline > l.now {
					t.Errorf("timeout %d fired at %d, with deadline %d, set: %v", i, l.now, deadline, set)
				}
			})
		}
		which := rapid.IntRange(0, len(timeouts)-1)
		t.Repeat(map[string]func(*rapid.T){
			"reset": func(t *rapid.T) {
				i, delay := which.Draw(t, "which"), spans.Draw(t, "delay")
				timeouts[i].Reset(delay)
				deadlines[i] = l.now + delay
			},
			"stop": func(t *rapid.T) {
				i := which.Draw(t, "which")
				_, set := deadlines[i]
				require.Equal(t, set, timeouts[i].Stop())
				delete(deadlines, i)
			},
			"expire": func(t *rapid.T) {
				l.now += spans.Draw(t, "span")
				l.wheel.expire(&l.runner, l.now, tick, rapid.IntRange(1, 3).Draw(t, "limit"))
			},
			"run": func(t *rapid.T) {
				l.wheel.expire(&l.runner, l.now, tick, math.MaxInt)
				for l.runner.jobs.Len() > 0 {
					l.runner.jobs.Pop().job.run(l)
				}
				l.wheel.lookAhead(tick)
				require.Greater(t, l.wheel.next, l.now, "the loop would spin")
				require.Equal(t, len(deadlines) == 0, l.wheel.next == never)
				for i, deadline := range deadlines {
					require.LessOrEqual(t, l.wheel.next, deadline+tick, "the loop would oversleep timeout %d", i)
				}
			},
		})
	})
}
