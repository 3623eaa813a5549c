//go:build instrumented

package planted

import (
	"iter"
	"slices"

	"github.com/fairloop/fairloop/conformance/planted/step"
)

// An explorer runs threads as coroutines, again and again, until it has tried every
// interleaving that has no more than some number of preemptions.
type explorer struct {
	preemptions int
	path        []branch // the choices of this run, which the next replays up to its last
	depth       int
}

type branch struct{ taken, options int }

func (e *explorer) choose(options int) int {
	if options == 1 {
		return 0
	}
	if e.depth == len(e.path) {
		e.path = append(e.path, branch{0, options})
	}
	e.depth++
	return e.path[e.depth-1].taken
}

// advance moves to the next interleaving, and reports whether there is one.
func (e *explorer) advance() bool {
	for e.depth = 0; len(e.path) > 0; e.path = e.path[:len(e.path)-1] {
		last := &e.path[len(e.path)-1]
		if last.taken++; last.taken < last.options {
			return true
		}
	}
	return false
}

type thread struct {
	resume  func() (waiting, alive bool)
	pause   func(waiting bool) bool
	waiting bool
}

// run runs one interleaving, and reports whether all threads finished. If they did
// not, they are waiting for each other, and stay parked.
func (e *explorer) run(bodies ...func()) bool {
	var (
		current *thread
		alive   []*thread
	)
	for _, body := range bodies {
		th := new(thread)
		th.resume, _ = iter.Pull(func(pause func(bool) bool) {
			th.pause = pause
			body()
		})
		alive = append(alive, th)
	}
	hook := func(waiting bool) { current.pause(waiting) }
	step.Hook.Store(&hook)
	defer step.Hook.Store(nil)

	for left := e.preemptions; len(alive) > 0; {
		ready := slices.DeleteFunc(slices.Clone(alive), func(th *thread) bool { return th.waiting })
		if len(ready) == 0 {
			return false
		}
		if canGoOn := slices.Contains(ready, current); !canGoOn || left > 0 {
			next := ready[e.choose(len(ready))]
			if canGoOn && next != current {
				left--
			}
			current = next
		}
		for _, th := range alive {
			th.waiting = false // this step may be what it was waiting for
		}
		var running bool
		if current.waiting, running = current.resume(); !running {
			alive = slices.DeleteFunc(alive, func(th *thread) bool { return th == current })
		}
	}
	return true
}
