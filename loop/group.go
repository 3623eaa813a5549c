package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
)

// A Set is one loop or several: a [*Loop] or a [*Group]. Its methods are
// goroutine-safe.
type Set interface {
	// Next picks the loop for a new connection.
	Next() *Loop
	// Loops returns every loop.
	Loops() []*Loop
}

// A Balance is how a group picks the next loop.
type Balance uint8

const (
	// RoundRobin takes the loops in turn.
	RoundRobin Balance = iota
	// LeastLoaded takes the loop with the fewest connections and holds.
	LeastLoaded
)

// GroupConfig configures a group. The zero value works.
type GroupConfig struct {
	// Config applies to every loop. A Name gets each loop's index appended.
	Config
	// Loops is the number of loops. The default is GOMAXPROCS.
	Loops   int
	Balance Balance
}

// A Group is a fixed set of loops that share out connections.
type Group struct {
	loops   []*Loop
	balance Balance
	turn    atomic.Uint64
	running atomic.Int64
	done    chan struct{}
}

// NewGroup starts a group of loops.
func NewGroup(config GroupConfig) (*Group, error) {
	if config.Loops < 0 {
		return nil, fmt.Errorf("loop: a group cannot have %d loops", config.Loops)
	}
	if config.Balance > LeastLoaded {
		return nil, fmt.Errorf("loop: unknown balance %d: use RoundRobin or LeastLoaded", config.Balance)
	}
	g := &Group{balance: config.Balance, done: make(chan struct{})}
	count := cmp.Or(config.Loops, runtime.GOMAXPROCS(0))
	g.running.Store(int64(count))
	for i := range count {
		each := config.Config
		if each.Name != "" {
			each.Name += "-" + strconv.Itoa(i)
		}
		l, err := start(each, g.loopTerminated)
		if err != nil {
			return nil, errors.Join(err, g.Shutdown(context.Background()))
		}
		g.loops = append(g.loops, l)
	}
	return g, nil
}

// Next picks a loop by the group's Balance. It passes over loops that are held past
// their SlowThreshold, unless all are. It is goroutine-safe.
func (g *Group) Next() *Loop {
	count := uint64(len(g.loops))
	first := g.turn.Add(1) - 1
	var best *Loop
	for i := range count {
		l := g.loops[(first+i)%count]
		if best != nil && l.load() >= best.load() || l.heldFor() > 0 {
			continue
		}
		if best = l; g.balance == RoundRobin {
			g.turn.Add(i) // or the loop after a held one would get its share too
			break
		}
	}
	return cmp.Or(best, g.loops[first%count])
}

// load counts holds too, since a connection has one while still on its way to
// the loop.
func (l *Loop) load() int64 { return max(l.io.sockets.Load(), l.shutdown.holds.Load()) }

// Loops returns the group's loops. It is goroutine-safe.
func (g *Group) Loops() []*Loop { return slices.Clone(g.loops) }

// SetIORatio is [Loop.SetIORatio] for all loops. It is goroutine-safe.
func (g *Group) SetIORatio(ratio int) error {
	for _, l := range g.loops {
		if err := l.SetIORatio(ratio); err != nil {
			return err
		}
	}
	return nil
}

// Done is closed when every loop has terminated. It is goroutine-safe.
func (g *Group) Done() <-chan struct{} { return g.done }

func (g *Group) loopTerminated() {
	if g.running.Add(-1) == 0 {
		close(g.done)
	}
}

// Shutdown is [Loop.Shutdown] for all loops at once. Each keeps working until all
// have drained. It waits as that does, and is goroutine-safe.
func (g *Group) Shutdown(ctx context.Context) error { return shutDown(ctx, g.loops) }
