package mpsc

import (
	"runtime"
	"slices"
	"sync"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fairloop/fairloop/internal/property"
)

func newQueue(capacity int) *Queue {
	q := new(Queue)
	q.Init(capacity)
	return q
}

// runUpTo runs tasks from the front, and returns how many.
func runUpTo(q *Queue, limit int) int {
	batch := make([]func(), min(limit, q.Len()))
	taken := q.Take(batch)
	for _, task := range batch[:taken] {
		task()
	}
	return taken
}

func TestQueueActsLikeABoundedSlice(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		capacity := rapid.SampledFrom([]int{1, 2, 7, segmentSize - 1, segmentSize, segmentSize + 1, 3 * segmentSize}).Draw(t, "capacity")
		q := newQueue(capacity)
		var (
			lazy        []bool // of the waiting tasks
			pushed, ran int
		)
		counts := rapid.OneOf(rapid.IntRange(1, 4), rapid.IntRange(segmentSize-2, segmentSize+2))
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				isLazy := rapid.Bool().Draw(t, "lazy")
				for range counts.Draw(t, "count") {
					id := pushed
					status := q.Push(func() {
						if ran++; id != ran-1 {
							t.Fatalf("task %d ran in place %d", id, ran-1)
						}
					}, isLazy)
					if len(lazy) == capacity {
						require.Equal(t, Full, status)
						return
					}
					lazy, pushed = append(lazy, isLazy), pushed+1
				}
			},
			"take": func(t *rapid.T) {
				taken := runUpTo(q, counts.Draw(t, "count"))
				require.Equal(t, len(lazy) > 0, taken > 0)
				lazy = lazy[taken:]
			},
			"forget": func(*rapid.T) { q.Forget() },
			"": func(t *rapid.T) {
				require.Equal(t, len(lazy), q.Len())
				require.Equal(t, 2*len(lazy) >= capacity || slices.Contains(lazy, false), q.Due())
			},
		})
	})
}

func TestClosedQueueKeepsWhatItAccepted(t *testing.T) {
	q := newQueue(1)
	require.Equal(t, Pushed, q.Push(func() {}, false))
	q.Close()
	assert.Equal(t, Closed, q.Push(func() {}, false))
	assert.Equal(t, 1, runUpTo(q, 2))
	assert.Equal(t, Closed, q.Push(func() {}, false))
	assert.EqualValues(t, 1, q.Tail())
}

func TestProducersKeepTheirOrder(t *testing.T) {
	const producers, tasks = 4, 5 * segmentSize
	for _, capacity := range []int{3, segmentSize, 1 << 20} {
		q := newQueue(capacity)
		var (
			next [producers]int
			wg   sync.WaitGroup
		)
		for p := range producers {
			wg.Go(func() {
				for i := range tasks {
					task := func() {
						if next[p] == i {
							next[p]++
						}
					}
					for q.Push(task, i%2 == 0) == Full {
						runtime.Gosched()
					}
				}
			})
		}
		for q.Head() < producers*tasks {
			if q.Due(); runUpTo(q, 32) == 0 {
				q.Forget()
				runtime.Gosched()
			}
		}
		wg.Wait()
		assert.Equal(t, slices.Repeat([]int{tasks}, producers), next[:])
	}
}

func TestMemoryFollowsUse(t *testing.T) {
	q := newQueue(1 << 20)
	captured := new([64]byte)
	reference := weak.Make(captured)
	for range 10*segmentSize + 1 {
		q.Push(func(p *[64]byte) func() { return func() { p[0]++ } }(captured), false)
	}
	for q.Len() > 0 {
		runUpTo(q, 32)
	}
	q.Forget()
	runtime.GC()
	assert.Nil(t, reference.Value(), "a task that has run is let go")
	held := 0
	for i := range q.directory {
		if q.directory[i].Load() != nil {
			held++
		}
	}
	assert.Equal(t, 1, held)
}
