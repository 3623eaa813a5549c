package loop

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The watchdog lapses if it looks while the loop is yielding between two tasks.
func TestALoopThatGetsStuckAfterAYieldIsReported(t *testing.T) {
	const patience = 30 * time.Second
	var (
		now      atomic.Int64
		yielding atomic.Pointer[Loop]
	)
	reports := make(chan StuckReport, 1)
	l, err := New(Config{
		IORatio: 100, SlowThreshold: 10 * time.Millisecond,
		OnStuck: func(r StuckReport) { reports <- r }, OnSlow: func(SlowReport) {},
		Clock: func() time.Duration {
			if l := yielding.Load(); l != nil && l.InLoop() && phaseOf(l.stats.phase.Load()) == PhaseSelect {
				assert.Eventually(t, func() bool { return !l.watchdog.armed.Load() }, patience, time.Millisecond)
				yielding.Store(nil)
			}
			return time.Duration(now.Load())
		},
	})
	require.NoError(t, err)

	useUpTheSlice := func() {
		yielding.Store(l)
		now.Add(int64(time.Millisecond))
	}
	done := make(chan struct{})
	getStuck := func() {
		defer close(done)
		assert.Nil(t, yielding.Load(), "the loop has not yielded")
		now.Add(int64(time.Second))
		assert.Eventually(t, func() bool { return len(reports) > 0 }, patience, time.Millisecond, "no report came")
	}
	require.NoError(t, l.Execute(func() {
		assert.NoError(t, l.Execute(useUpTheSlice))
		assert.NoError(t, l.Execute(getStuck))
	}))
	<-done
	require.NoError(t, l.Shutdown(t.Context()))
}
