package looprules

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

var stuckRules = []rule{
	{"Stuck/Report", checkStuckReport},
	{"Stuck/BusyIsNotStuck", checkBusyIsNotStuck},
	{"Stuck/Group", checkStuckGroup},
}

func holdTheLoop(entered chan<- struct{}, released <-chan struct{}) {
	entered <- struct{}{}
	<-released
}

func checkStuckReport(t *testing.T, factory backend.Factory) {
	var clock looptest.Clock
	reports := make(chan loop.StuckReport, 16)
	config := loop.Config{
		NewBackend: factory, Clock: clock.Now, SlowThreshold: msec,
		OnStuck: func(r loop.StuckReport) { reports <- r }, OnSlow: func(loop.SlowReport) {},
	}
	looptest.Block(t, looptest.Start(t, loop.Config{NewBackend: factory, SlowThreshold: -1})) // a stack to leave out
	l := looptest.Start(t, config)
	entered, released := make(chan struct{}), make(chan struct{})
	defer close(released)
	hold := func() { holdTheLoop(entered, released) }
	w := newRawConn(t, "tcp", l, func(*rawConn, []byte) { hold() })
	looptest.On(t, l, w.open)
	for name, start := range map[string]func(){
		"task":    func() { require.NoError(t, l.Execute(hold)) },
		"step":    func() { require.NoError(t, loopio.Of(l).Step(hold)) },
		"handler": func() { rig.PeerWrites(t, w.peer, "x") },
	} {
		start()
		looptest.Await(t, entered)
		clock.Advance(msec - 1)
		assert.Zero(t, l.Stats().HeldFor, name)
		clock.Advance(1)
		assert.Equal(t, msec, l.Stats().HeldFor, name)

		report := looptest.Await(t, reports)
		assert.Equal(t, l.Name(), report.Loop, name)
		assert.Equal(t, msec, report.Duration, name)
		assert.Contains(t, report.Stack, "holdTheLoop", name)
		assert.NotContains(t, report.Stack, "looptest.Block", name)

		released <- struct{}{}
		looptest.On(t, l, func() { assert.Zero(t, l.Stats().HeldFor, name) })
		assert.Empty(t, reports, "one report for each time")
	}
}

func checkBusyIsNotStuck(t *testing.T, factory backend.Factory) {
	var clock looptest.Clock
	l := looptest.Start(t, loop.Config{NewBackend: factory, Clock: clock.Now, IORatio: 100})
	looptest.On(t, l, func() {
		for range 10 {
			assert.NoError(t, l.Execute(func() {
				clock.Advance(99 * msec)
				assert.False(t, loopio.Of(l).Held(), "a long phase of short tasks")
			}))
		}
	})
	looptest.On(t, l, func() {})
	looptest.Until(t, "the loop waits", func() bool { return l.Stats().Phase == loop.PhaseSelect })
	clock.Advance(time.Hour)
	assert.False(t, loopio.Of(l).Held(), "a long sleep")
}

func checkStuckGroup(t *testing.T, factory backend.Factory) {
	for _, balance := range []loop.Balance{loop.RoundRobin, loop.LeastLoaded} {
		var clock looptest.Clock
		g := looptest.StartGroup(t, loop.GroupConfig{Loops: 3, Balance: balance, Config: loop.Config{
			NewBackend: factory, Clock: clock.Now, Logger: slog.New(slog.DiscardHandler),
		}})
		loops := g.Loops()
		picks := func() (counts [3]int) {
			for range 6 {
				l := g.Next()
				defer l.Hold()() // as a connection would
				counts[slices.Index(loops, l)]++
			}
			return counts
		}
		release := looptest.Block(t, loops[0])
		clock.Advance(time.Second)
		assert.Equal(t, [3]int{0, 3, 3}, picks())

		looptest.Block(t, loops[1])
		looptest.Block(t, loops[2])
		clock.Advance(time.Second)
		assert.Equal(t, [3]int{2, 2, 2}, picks(), "with all held, it still picks")

		release()
		looptest.On(t, loops[0], func() {})
		assert.Equal(t, [3]int{6, 0, 0}, picks())
	}
}
