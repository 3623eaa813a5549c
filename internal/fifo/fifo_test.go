package fifo

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fairloop/fairloop/internal/property"
)

func TestQueueActsLikeASlice(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var (
			q    Queue[int]
			want []int
		)
		for _, change := range rapid.SliceOf(rapid.IntRange(-20, 20)).Draw(t, "changes") {
			for range change {
				want = append(want, len(want)*change)
				q.Push(want[len(want)-1])
			}
			for range min(-change, len(want)) {
				require.Equal(t, want[0], q.Pop())
				want = want[1:]
			}
			require.Equal(t, len(want), q.Len())
			for i, item := range want {
				require.Equal(t, item, *q.At(i))
			}
		}
	})
}

func TestEmptyQueueHoldsNoItemsAndLittleMemory(t *testing.T) {
	for count, kept := range map[int]int{keptCapacity: keptCapacity, keptCapacity + 1: 0} {
		var q Queue[*int]
		for range count {
			q.Push(&count)
		}
		for range count {
			q.Pop()
		}
		assert.Len(t, q.ring, kept)
		assert.NotContains(t, q.ring, &count)
	}
}
