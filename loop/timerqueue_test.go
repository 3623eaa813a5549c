package loop

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fairloop/fairloop/internal/property"
)

func TestNearAndDistantTimersExpireInOneOrder(t *testing.T) {
	spans := rapid.Map(rapid.IntRange(0, 12), func(n int) time.Duration { return time.Duration(n) * distantDelay / 4 })
	property.Check(t, func(t *rapid.T) {
		var (
			q       timerQueue
			now     time.Duration
			waiting []*Timer // in the order of adding
		)
		q.publishNext()
		add := func(t *rapid.T, timer *Timer) {
			timer.deadline = now + spans.Draw(t, "delay")
			q.add(timer, now)
			waiting = append(waiting, timer)
		}
		remove := func(t *rapid.T) *Timer {
			if len(waiting) == 0 {
				t.Skip()
			}
			i := rapid.IntRange(0, len(waiting)-1).Draw(t, "which")
			timer := waiting[i]
			q.remove(timer)
			waiting = slices.Delete(waiting, i, i+1)
			return timer
		}
		expire := func(t *rapid.T) {
			var r runner
			for q.expire(&r, now, 1); r.jobs.Len() > 0; waiting = waiting[1:] {
				slices.SortStableFunc(waiting, func(a, b *Timer) int { return cmp.Compare(a.deadline, b.deadline) })
				require.Same(t, waiting[0], r.jobs.Pop().job)
				require.LessOrEqual(t, waiting[0].deadline, now)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				for range rapid.IntRange(1, 5).Draw(t, "count") {
					add(t, q.newTimer())
				}
			},
			"cancel": func(t *rapid.T) { remove(t) },
			"reset":  func(t *rapid.T) { add(t, remove(t)) },
			"wait":   func(t *rapid.T) { now += spans.Draw(t, "span") },
			"expire": expire,
			"expire all": func(t *rapid.T) {
				for tries := 0; time.Duration(q.next.Load()) <= now; tries++ {
					require.Less(t, tries, 10_000, "the loop would spin")
					expire(t)
				}
			},
			"": func(t *rapid.T) {
				require.Equal(t, len(waiting), q.len())
				for _, timer := range waiting {
					require.LessOrEqual(t, time.Duration(q.next.Load()), timer.deadline, "the loop would oversleep")
				}
			},
		})
	})
}
