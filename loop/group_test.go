package loop_test

import (
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/epoll"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

func pickNames(g *loop.Group, count int, picked func(*loop.Loop)) (names []string) {
	for range count {
		l := g.Next()
		picked(l)
		names = append(names, l.Name())
	}
	return names
}

func TestGroupIsSizedFromGOMAXPROCS(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	assert.Len(t, looptest.StartGroup(t, loop.GroupConfig{}).Loops(), 3)
}

func TestRoundRobinIgnoresLoad(t *testing.T) {
	g := looptest.StartGroup(t, loop.GroupConfig{Config: loop.Config{Name: "g"}, Loops: 3})
	defer g.Loops()[0].Hold()()
	assert.Equal(t, []string{"g-0", "g-1", "g-2", "g-0"}, pickNames(g, 4, func(*loop.Loop) {}))
}

func TestLeastLoadedEvensOutLoad(t *testing.T) {
	g := looptest.StartGroup(t, loop.GroupConfig{Config: loop.Config{Name: "g"}, Loops: 3, Balance: loop.LeastLoaded})
	hold := func(l *loop.Loop) { t.Cleanup(l.Hold()) }
	for _, i := range []int{0, 0, 0, 1, 1} {
		hold(g.Loops()[i])
	}
	assert.ElementsMatch(t, []string{"g-2", "g-2", "g-2", "g-1"}, pickNames(g, 4, hold))
}

func TestGroupWorksUntilEveryLoopHasDrained(t *testing.T) {
	looptest.CheckLeaks(t)
	g := looptest.StartGroup(t, loop.GroupConfig{Loops: 2})
	busy, idle := g.Loops()[0], g.Loops()[1]
	release := busy.Hold()
	result, ctx := make(chan error, 1), looptest.Context(t)
	go func() { result <- g.Shutdown(ctx) }()
	looptest.Until(t, "the shutdown has begun", func() bool { return idle.State() != loop.Running })
	for range 10 {
		looptest.On(t, idle, func() { assert.Equal(t, loop.Draining, idle.State()) })
	}
	release()
	require.NoError(t, looptest.Await(t, result))
	assert.Equal(t, []loop.State{loop.Terminated, loop.Terminated}, []loop.State{busy.State(), idle.State()})
}

func TestGroupThatFailsToStartLeaksNothing(t *testing.T) {
	looptest.Require(t, backend.Epoll)
	looptest.CheckLeaks(t)
	made, exhausted := 0, errors.New("no third backend")
	_, err := loop.NewGroup(loop.GroupConfig{Loops: 3, Config: loop.Config{NewBackend: func() (backend.Backend, error) {
		if made++; made == 3 {
			return nil, exhausted
		}
		return epoll.New()
	}}})
	assert.ErrorIs(t, err, exhausted)
}

func TestGroupSetsEveryRatio(t *testing.T) {
	g := looptest.StartGroup(t, loop.GroupConfig{Loops: 2})
	require.NoError(t, g.SetIORatio(80))
	assert.ErrorContains(t, g.SetIORatio(101), "outside 1 to 100")
	for _, l := range g.Loops() {
		assert.Equal(t, 80, l.IORatio())
	}
}

func TestGroupIsDoneWithItsLastLoop(t *testing.T) {
	g := looptest.StartGroup(t, loop.GroupConfig{Loops: 2})
	for _, l := range g.Loops() {
		select {
		case <-g.Done():
			t.Fatal("a loop is still running")
		default:
		}
		require.NoError(t, l.Shutdown(looptest.Context(t)))
	}
	looptest.Await(t, g.Done())
}
