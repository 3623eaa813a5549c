package pace

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sleepCost = 10 * time.Microsecond

type lingerRig struct {
	Lingerer
	ran uint64
}

func newLingerRig(t *testing.T, processors int) *lingerRig {
	if runtime.NumCPU() == 1 {
		t.Skip("nobody lingers on one core")
	}
	withProcessors(t, processors)
	r := new(lingerRig)
	r.Allow(sleepCost)
	return r
}

func withProcessors(t *testing.T, n int) {
	before := runtime.GOMAXPROCS(n)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

// serve acts out rounds of some tasks, after each of which the loop waits for gap.
// It returns the time spent polling.
func (r *lingerRig) serve(rounds int, tasks uint64, gap time.Duration) (polled time.Duration) {
	for range rounds {
		r.ran += tasks
		r.Ran(tasks, r.ran)
		if limit := r.Idle(!r.Wanted()); limit > 0 {
			r.Polled(min(gap, limit))
			polled += min(gap, limit)
		}
	}
	return polled
}

func TestASpellKeepsTheSubmitterUntilItsTaskHasRun(t *testing.T) {
	r := newLingerRig(t, 2)
	r.serve(minStreak, 1, time.Microsecond)
	require.True(t, r.Wanted())
	assert.False(t, r.Over(r.ran+1))
	r.serve(1, 1, time.Microsecond)
	assert.True(t, r.Over(r.ran))
	r.serve(spellTasks-1, 1, time.Microsecond)
	assert.True(t, r.Over(r.ran+1), "the spell has run out")
}

func TestMissesEndASpell(t *testing.T) {
	r := newLingerRig(t, 2)
	r.serve(minStreak, 1, time.Microsecond)
	for range maxMisses {
		require.True(t, r.Wanted())
		r.Missed()
	}
	assert.False(t, r.Wanted())
}

func TestNobodyLingersInVain(t *testing.T) {
	const rounds = 100_000
	assert.Zero(t, newLingerRig(t, 1).serve(rounds, 1, time.Microsecond), "one processor")
	assert.Zero(t, newLingerRig(t, 2).serve(rounds, 2, time.Microsecond), "a backlog")
	assert.Less(t, newLingerRig(t, 2).serve(rounds, 1, 2*sleepCost), rounds*sleepCost/2, "tasks far apart")

	r := newLingerRig(t, 2)
	for range 100 {
		r.SawEvents()
		assert.Zero(t, r.serve(minStreak-1, 1, time.Microsecond), "a loop with traffic")
	}
}
