package loop

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fairloop/fairloop/internal/property"
)

func TestTimerHeapActsLikeAStableSort(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var (
			q    timerQueue
			want []*Timer
		)
		q.publishNext()
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				for _, deadline := range rapid.SliceOfN(rapid.IntRange(0, 20), 1, 20).Draw(t, "deadlines") {
					timer := &Timer{deadline: time.Duration(deadline)}
					want = append(want, timer)
					slices.SortStableFunc(want, func(a, b *Timer) int { return cmp.Compare(a.deadline, b.deadline) })
					require.Equal(t, want[0] == timer, q.add(timer, 0))
				}
			},
			"remove": func(t *rapid.T) {
				if len(want) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(want)-1).Draw(t, "which")
				q.remove(want[i])
				require.EqualValues(t, notWaiting, want[i].index)
				want = slices.Delete(want, i, i+1)
			},
		})
		for _, timer := range want {
			require.EqualValues(t, timer.deadline, q.next.Load())
			require.Same(t, timer, q.heap[0].timer)
			q.remove(timer)
		}
		require.Equal(t, never, q.heap.earliest())
	})
}

func TestTimerHeapGivesMemoryBack(t *testing.T) {
	var h timerHeap
	for range 100 * minHeapShrink {
		h.push(new(Timer))
	}
	for len(h) > 1 {
		h.remove(len(h) - 1)
	}
	assert.LessOrEqual(t, cap(h), minHeapShrink)
}
