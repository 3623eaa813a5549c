//go:build instrumented

package planted

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/planted/step"
	"github.com/fairloop/fairloop/internal/mpsc"
	"github.com/fairloop/fairloop/internal/wakeup"
)

// A handshake is the real queue and gate, used as a loop and its producers use
// them, with a flag in the place of the eventfd.
type handshake struct {
	queue mpsc.Queue
	gate  wakeup.Gate

	signalled, closed         bool
	accepted, ran             int
	sleeps, wakes, lateWrites int
}

func (h *handshake) produce() {
	if h.queue.Push(func() { h.ran++ }, false) != mpsc.Pushed {
		return
	}
	h.accepted++
	h.gate.Wake(func() {
		step.Point()
		h.wakes++
		if h.signalled = true; h.closed {
			h.lateWrites++
		}
	})
}

func (h *handshake) runOne() {
	var batch [1]func()
	accepted := h.accepted
	if h.queue.Take(batch[:]) == 1 {
		batch[0]()
		return
	}
	for h.accepted == accepted { // a producer is halfway through its push
		step.Gosched()
	}
}

// consume runs some tasks, and then shuts down.
func (h *handshake) consume(tasks int) {
	for h.ran < tasks {
		if h.queue.Due() {
			h.runOne()
			continue
		}
		h.sleeps++
		h.gate.Sleep(h.queue.Due, func() {
			for step.Point(); !h.signalled; {
				step.Gosched()
			}
			h.signalled = false
		})
	}
	for h.queue.Close(); h.queue.Len() > 0; {
		h.runOne()
	}
	h.gate.Settle()
	h.closed = true
}

func TestHandshake(t *testing.T) {
	for _, c := range []struct {
		name                            string
		producers, awaited, preemptions int
	}{
		{"one producer", 1, 1, 5},
		{"two producers", 2, 2, 2},
		{"one of two races the shutdown", 2, 1, 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			runs := 0
			for e, more := (explorer{preemptions: c.preemptions}), true; more; more = e.advance() {
				h := new(handshake)
				h.queue.Init(8)
				threads := []func(){func() { h.consume(c.awaited) }, h.produce, h.produce}
				require.True(t, e.run(threads[:1+c.producers]...), "the loop sleeps with a task queued, after %v", e.path)
				require.Equal(t, h.accepted, h.ran, "after %v", e.path)
				require.LessOrEqual(t, h.wakes, h.sleeps, "after %v", e.path)
				require.Zero(t, h.lateWrites, "a wake came after the close, after %v", e.path)
				runs++
			}
			t.Log(runs, "interleavings")
			require.Greater(t, runs, 1000, "the hook is not being called")
		})
	}
}
