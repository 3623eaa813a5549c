// Package workload lists the rows of the benchmark, with their settings and targets.
// Its types are plain values, and their methods are goroutine-safe.
package workload

import (
	"cmp"
	"time"

	"github.com/fairloop/fairloop/bench/internal/metric"
)

// A Workload is one row of the benchmark.
type Workload struct {
	Name string `json:"name"`
	// Question is what a user would read the row for.
	Question string `json:"question,omitempty"`
	Params
	// Metric ranks the contestants. The default is PerSecond.
	Metric  metric.Metric `json:"metric"`
	Targets []Target      `json:"targets,omitempty"`

	Peers    []string      `json:"-"` // unless nil, the only peers that take part by default
	Baseline Baseline      `json:"-"`
	MinTurn  time.Duration `json:"-"`
}

// A Baseline has each backend take part a second time, with another kind of
// workload, so that fairloop can be compared with itself.
type Baseline struct {
	Name string
	Kind Kind
}

// A Target is a figure that fairloop aims for: a Ratio to a peer, where more is
// always better, or else a value from Min to Max, where a zero Max is no bound.
// With none of those it only has the report show the metric.
type Target struct {
	Metric  metric.Metric `json:"metric,omitempty"`  // by default the workload's
	Backend string        `json:"backend,omitempty"` // by default io_uring and epoll
	// Peers has the contestants, or the baseline, of which the best counts. By default
	// that is every peer.
	Peers []string `json:"peers,omitempty"`
	Ratio float64  `json:"ratio,omitempty"`
	Min   float64  `json:"min,omitempty"`
	Max   float64  `json:"max,omitempty"`
}

// CustomSuffix ends the name of a workload that flags have changed.
const CustomSuffix = "-custom"

// Overridden applies the flags. A changed workload no longer has its targets.
func (w Workload) Overridden(o Params) Workload {
	original := w.WithDefaults()
	w.Loops, w.Procs, w.Cores = cmp.Or(o.Loops, w.Loops), cmp.Or(o.Procs, w.Procs), cmp.Or(o.Cores, w.Cores)
	if w.Conns > 0 {
		w.Conns, w.Size = cmp.Or(o.Conns, w.Conns), cmp.Or(o.Size, w.Size)
		w.Depth, w.Rate = cmp.Or(o.Depth, w.Depth), cmp.Or(o.Rate, w.Rate)
	}
	if w.Downloads > 0 {
		w.Downloads = cmp.Or(o.Downloads, w.Downloads)
	}
	if w.Timers > 0 {
		w.Timers = cmp.Or(o.Timers, w.Timers)
	}
	switch {
	case w.Memory:
		w.Metric = metric.BytesPerConn
	case w.Rate > 0:
		w.Metric = cmp.Or(w.Metric, metric.P99)
	default:
		w.Metric = cmp.Or(w.Metric, metric.PerSecond)
	}
	if w.Params = w.WithDefaults(); w.Params != original {
		w.Name, w.Targets = w.Name+CustomSuffix, nil
	}
	return w
}
