package looprules

import (
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

var orderRules = []rule{
	{"Order/FIFO/Mixed", checkMixedOrder},
	{"Order/FIFO/Producers", checkProducerOrder},
	{"Order/FIFO/Linearizable", checkLinearizable},
	{"Order/Dispatch", checkDispatch},
	{"Order/Tail", checkTail},
}

func checkMixedOrder(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{})
	ways := []func(func()) error{s.Execute, s.Dispatch, s.ExecuteLazy, s.Execute, loopio.Of(s).Post, s.Execute, s.Execute}
	var want []string
	for i := range 2500 { // more than the queue keeps in one piece
		want = append(want, strconv.Itoa(i))
		require.NoError(t, ways[i%len(ways)](s.task(want[i], time.Duration(i%5)*100)))
	}
	require.NoError(t, s.Execute(func() {}))
	assert.True(t, slices.Equal(want, s.settle()), "tasks ran out of order")
}

func checkProducerOrder(t *testing.T, factory backend.Factory) {
	l := looptest.Start(t, loop.Config{NewBackend: factory})
	const producers = 8
	tasks := rig.Effort(10000, 1000)
	var (
		next      [producers]int
		misplaced int
		wg        sync.WaitGroup
	)
	for p := range producers {
		wg.Go(func() {
			for i := range tasks {
				err := l.Execute(func() {
					if next[p] != i {
						misplaced++
					}
					next[p]++
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	looptest.On(t, l, func() {})
	assert.Zero(t, misplaced)
	assert.Equal(t, slices.Repeat([]int{tasks}, producers), next[:])
}

// A queueCall is an Execute of a task, or the loop's taking of it.
type queueCall struct {
	task byte
	take bool
}

var fifoModel = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		queue, call := state.(string), input.(queueCall)
		task := string([]byte{call.task})
		if !call.take {
			return true, queue + task
		}
		rest, atFront := strings.CutPrefix(queue, task)
		return atFront, rest
	},
}

func checkLinearizable(t *testing.T, factory backend.Factory) {
	l := looptest.Start(t, loop.Config{NewBackend: factory})
	// The search is exponential, so the histories are many and short.
	const producers, tasks = 3, 4
	for range rig.Effort(200, 20) {
		var (
			clock   atomic.Int64
			history [2 * producers * tasks]porcupine.Operation
			wg      sync.WaitGroup
		)
		start := make(chan struct{})
		for p := range producers {
			wg.Go(func() {
				<-start
				for id := p * tasks; id < (p+1)*tasks; id++ {
					called := clock.Add(1)
					assert.NoError(t, l.Execute(func() {
						history[2*id+1] = porcupine.Operation{ClientId: producers, Input: queueCall{byte(id), true}, Call: clock.Add(1), Return: clock.Add(1)}
					}))
					history[2*id] = porcupine.Operation{ClientId: p, Input: queueCall{byte(id), false}, Call: called, Return: clock.Add(1)}
					if id%2 == 0 {
						runtime.Gosched() // or each producer would finish within its turn
					}
				}
			})
		}
		close(start)
		wg.Wait()
		looptest.On(t, l, func() {})
		require.True(t, porcupine.CheckOperations(fifoModel, history[:]), "no FIFO queue has the history %+v", history)
	}
}

func checkDispatch(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{})
	other := looptest.Start(t, loop.Config{NewBackend: factory})
	assert.False(t, s.InLoop())
	assert.False(t, loop.OnAnyLoop())
	require.NoError(t, s.Dispatch(func() {
		assert.NoError(t, s.Execute(s.task("executed", 0)))
		assert.NoError(t, s.Dispatch(s.task("dispatched", 0)))
		s.note("returned")
		assert.True(t, loop.OnAnyLoop())
		assert.False(t, other.InLoop())
		child := make(chan bool)
		go func() { child <- s.InLoop() }()
		assert.False(t, <-child)
	}))
	assert.Empty(t, s.takeTrace(), "off the loop it only queues")
	assert.Equal(t, []string{"dispatched", "returned", "executed"}, s.round())

	looptest.On(t, other, func() { assert.NoError(t, s.Dispatch(s.task("from another loop", 0))) })
	assert.Empty(t, s.takeTrace())
	assert.Equal(t, []string{"from another loop"}, s.round())
}

func checkTail(t *testing.T, factory backend.Factory) {
	r := startRatioRig(t, factory, 50)
	r.handler = func() { r.clock.Advance(usec) }
	require.NoError(t, r.ExecuteTail(func() {
		r.note("first")
		assert.NoError(t, r.ExecuteTail(r.task("added by a tail task", 0)))
	}))
	require.NoError(t, r.ExecuteTail(r.task("second", 0)))
	assert.Equal(t, []string{"first", "second"}, r.round(), "after an empty phase")
	assert.Equal(t, []string{"added by a tail task"}, r.round())

	require.NoError(t, r.Execute(func() {
		r.task("long", time.Second)()
		assert.NoError(t, r.ExecuteTail(r.task("added by a task", time.Second)))
		assert.NoError(t, r.ExecuteTail(r.task("whatever the budget", 0)))
	}))
	r.queue(1, 0)
	assert.Equal(t, []string{"long", "added by a task", "whatever the budget"}, r.round(), "after a phase cut short")
	require.NoError(t, r.ExecuteTail(r.task("tail", 0)))
	assert.Equal(t, []string{"tail"}, r.roundWith(r.conn, "x"), "after a phase with no budget")
	assert.Equal(t, []string{"task"}, r.settle(), "each ran once")
}
