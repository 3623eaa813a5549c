package pace

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A rally is a submitter that sends one task at a time.
type rally struct {
	Lingerer
	tasks, lingered, handOffs uint64
}

// play runs n tasks. Each readies a goroutine, unless that is the lingering submitter.
func (r *rally) play(n int, handOff time.Duration, readiesSubmitter bool) {
	for range n {
		lingering := r.Wanted()
		r.tasks++
		r.RanTasks(1, r.tasks)
		if lingering {
			r.lingered++
		}
		if !lingering || !readiesSubmitter {
			r.handOffs++
			r.HandOff(func() time.Duration { return handOff })
		}
	}
}

func withProcessors(t *testing.T, n int) {
	before := runtime.GOMAXPROCS(n)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

func TestLingeringReplacesSlowHandOffs(t *testing.T) {
	withProcessors(t, 2)
	var r rally
	r.play(100_000, slowHandOff, true)
	assert.Less(t, r.handOffs, uint64(100))

	require.True(t, r.Wanted())
	assert.True(t, r.Over(r.tasks))
	assert.False(t, r.Over(r.tasks+1))
	r.RanTasks(2, r.tasks)
	assert.False(t, r.Wanted(), "a backlog means that nobody waits for each task")
	assert.True(t, r.Over(r.tasks+1))
}

func TestLingeringEndsWithoutNewHandOffs(t *testing.T) {
	withProcessors(t, 2)
	var r rally
	r.play(100_000, slowHandOff, true)
	require.True(t, r.Wanted())
	for range 1 << maxStreak {
		r.RanTasks(1, 0)
	}
	assert.False(t, r.Wanted())
}

func TestLingeringEndsWhenSubmittersGiveUp(t *testing.T) {
	withProcessors(t, 2)
	var r rally
	r.play(100_000, slowHandOff, true)
	require.True(t, r.Wanted())
	for range maxMisses + 1 {
		r.GiveUp()
		r.RanTasks(1, 0)
	}
	assert.False(t, r.Wanted())
}

func TestLingeringIsRareWhereItCannotHelp(t *testing.T) {
	for name, c := range map[string]struct {
		processors       int
		handOff          time.Duration
		readiesSubmitter bool
		most             uint64
	}{
		"quick hand-offs":       {2, slowHandOff - 1, true, 0},
		"one processor":         {1, slowHandOff, true, 0},
		"someone else is woken": {2, slowHandOff, false, 400},
	} {
		t.Run(name, func(t *testing.T) {
			withProcessors(t, c.processors)
			var r rally
			r.play(100_000, c.handOff, c.readiesSubmitter)
			assert.LessOrEqual(t, r.lingered, c.most)
		})
	}
}
