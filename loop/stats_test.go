package loop_test

import (
	"bytes"
	"log/slog"
	"runtime/pprof"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

func TestStatsShowAStuckLoop(t *testing.T) {
	var clock looptest.Clock
	l := looptest.Start(t, loop.Config{Clock: clock.Now, SlowThreshold: -1})
	looptest.Block(t, l)
	require.NoError(t, l.Execute(func() {}))
	require.NoError(t, l.ExecuteTail(func() {}))
	_, err := l.Schedule(time.Hour, func() {})
	require.NoError(t, err)
	clock.Advance(24 * time.Hour)

	stats := l.Stats()
	assert.Equal(t, loop.PhaseTasks, stats.Phase)
	assert.WithinDuration(t, time.Now().Add(-24*time.Hour), stats.PhaseSince, looptest.Patience)
	assert.Equal(t, 2, stats.PendingTasks)
	assert.Equal(t, 1, stats.PendingTimers)
	assert.EqualValues(t, 3, stats.WakeupsSent+stats.WakeupsSaved)
	assert.LessOrEqual(t, stats.WakeupsSent, uint64(1))
}

func TestStatsTimeABacklog(t *testing.T) {
	var clock looptest.Clock
	l := looptest.Start(t, loop.Config{Clock: clock.Now, IORatio: 100})
	release := looptest.Block(t, l)
	for range 10 {
		require.NoError(t, l.Execute(func() { clock.Advance(time.Millisecond) }))
	}
	release()
	require.NoError(t, l.Shutdown(looptest.Context(t)))
	stats := l.Stats()
	assert.Equal(t, 10*time.Millisecond, stats.TaskTime)
	assert.Equal(t, 10*time.Millisecond, stats.TaskDelay)
	assert.Zero(t, stats.IOTime)
}

func TestAchievedRatioCoversAnInterval(t *testing.T) {
	earlier, later := loop.Stats{IOTime: 10, TaskTime: 90}, loop.Stats{IOTime: 40, TaskTime: 100}
	assert.InDelta(t, 75, later.AchievedRatio(earlier), 1e-9)
	assert.Zero(t, later.AchievedRatio(later))
}

type dawdler struct{ clock looptest.Clock }

func (d *dawdler) dawdle() { d.clock.Advance(100 * time.Millisecond) }

func TestSlowReportsNameTheCode(t *testing.T) {
	var d dawdler
	reports := make(chan loop.SlowReport, 8)
	l := looptest.Start(t, loop.Config{Name: "slow", Clock: d.clock.Now, OnSlow: func(r loop.SlowReport) { reports <- r }})
	looptest.On(t, l, func() { d.clock.Advance(100*time.Millisecond - 1) })
	d.clock.Pass(t, l, 0)
	assert.Empty(t, reports)
	for name, submit := range map[string]func(func()) error{
		"task": l.Execute, "tail": l.ExecuteTail, "control": loopio.Of(l).Post,
		"timer": func(task func()) error {
			_, err := l.Schedule(0, task)
			return err
		},
		"flush": func(task func()) error {
			loopio.Of(l).RequestFlush(guardedFlush{l, task})
			return nil
		},
	} {
		require.NoError(t, submit(d.dawdle))
		report := looptest.Await(t, reports)
		assert.Equal(t, "slow", report.Loop)
		assert.Equal(t, 100*time.Millisecond, report.Duration)
		require.Len(t, report.Code, 1, name)
		assert.Contains(t, report.Code[0], "(*dawdler).dawdle", name)
	}
}

// A guardedFlush runs the user's code in I/O time, as a transport does.
type guardedFlush struct {
	loop    *loop.Loop
	handler func()
}

func (f guardedFlush) Flush() { _ = loopio.Of(f.loop).Guard(f.handler, f.handler) }

func TestSlowReportsAreLoggedUnlessOff(t *testing.T) {
	for threshold, logged := range map[time.Duration]bool{0: true, time.Second: false, -1: false} {
		var (
			d   dawdler
			log bytes.Buffer
		)
		l := looptest.Start(t, loop.Config{Clock: d.clock.Now, SlowThreshold: threshold, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		looptest.On(t, l, func() { assert.NoError(t, l.Execute(func() { d.dawdle() })) })
		require.NoError(t, l.Shutdown(looptest.Context(t)))
		assert.Equal(t, logged, bytes.Contains(log.Bytes(), []byte("stats_test.go:")), log.String())
	}
}

func TestProfilesNameTheLoop(t *testing.T) {
	looptest.Start(t, loop.Config{Name: "profiled"})
	var profile bytes.Buffer
	require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	assert.Contains(t, profile.String(), `"fairloop.loop":"profiled"`)
}
