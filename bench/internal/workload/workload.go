// Package workload lists the rows of the benchmark, with their settings and targets.
package workload

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/wire"
)

// A Kind is what a workload asks of a contestant.
type Kind string

// The kinds that a load generator drives through sockets.
const (
	Echo         Kind = "echo"          // every byte comes back
	UnixEcho     Kind = "unix"          // the same on a Unix socket
	UDPEcho      Kind = "udp"           // the same with datagrams
	TLSEcho      Kind = "tls"           // the same under TLS 1.3
	Churn        Kind = "churn"         // connect, one echo, reset
	Flood        Kind = "flood"         // echo while tasks keep the loop busy
	Idle         Kind = "idle"          // open connections and no traffic
	Memory       Kind = "memory"        // growth with each further idle connection
	Stream       Kind = "stream"        // one way, with one byte to acknowledge a message
	Framed       Kind = "framed"        // echo of frames with a four-byte length
	Workers      Kind = "workers"       // another goroutine sends each reply
	Broadcast    Kind = "broadcast"     // a goroutine sends each message to everyone
	BesideWorker Kind = "beside-worker" // a worker's reply while echo saturates the loop
	BesideNet    Kind = "beside-net"    // a net.Conn's echo while echo saturates the loop
	File         Kind = "file"          // each request gets a file
	HTTP         Kind = "http"          // net/http answers GET
	KV           Kind = "kv"            // redis-benchmark sets and gets keys
	Soak         Kind = "soak"
)

// The kinds in which a contestant times itself.
const (
	Dial       Kind = "dial"        // connect to an echo server, one echo, reset
	Execute    Kind = "execute"     // producers submit empty tasks
	Submit     Kind = "submit"      // the time from submitting a task to its start
	Call       Kind = "call"        // submit a task and wait for its answer
	Timers     Kind = "timers"      // cancel one timer and schedule another
	TimerReset Kind = "timer-reset" // move a coarse timeout
	TimerLate  Kind = "timer-late"  // how late a timer fires
)

// Params are the settings of a workload.
type Params struct {
	Kind  Kind `json:"kind"`
	Conns int  `json:"conns,omitempty"`
	Size  int  `json:"size,omitempty"`  // bytes in a message
	Depth int  `json:"depth,omitempty"` // messages sent before replies are awaited
	// Rate is messages a second over all connections. At zero each connection
	// sends as soon as it has its replies.
	Rate      int           `json:"rate,omitempty"`
	Loops     int           `json:"loops,omitempty"`
	Procs     int           `json:"procs,omitempty"` // GOMAXPROCS; by default Loops
	Cores     int           `json:"cores,omitempty"` // by default Procs, but never the client's
	IORatio   int           `json:"io_ratio,omitempty"`
	Producers int           `json:"producers,omitempty"`
	Timers    int           `json:"timers,omitempty"`      // how many are live
	Interval  time.Duration `json:"interval_ns,omitempty"` // a task's cost, a gap or a delay
	// OwnCall has Call wait through the library, where that has a way to, rather
	// than on a channel.
	OwnCall bool `json:"own_call,omitempty"`
}

// A Workload is one row of the benchmark.
type Workload struct {
	Name string `json:"name"`
	Params
	// Metric ranks the contestants. The default is PerSecond.
	Metric  metric.Metric `json:"metric"`
	Targets []Target      `json:"targets,omitempty"`

	Peers   []string // unless nil, the only peers that take part by default
	MinTurn time.Duration
}

// A Target is a figure that fairloop aims for: a Ratio to a peer, where more is
// always better, or else a value from Min to Max.
type Target struct {
	Metric  metric.Metric `json:"metric,omitempty"`  // by default the workload's
	Backend string        `json:"backend,omitempty"` // by default both
	Peer    string        `json:"peer,omitempty"`    // by default the best
	Ratio   float64       `json:"ratio,omitempty"`
	Min     float64       `json:"min,omitempty"`
	Max     float64       `json:"max,omitempty"`
}

const (
	maxBurst    = 64 << 20
	MaxDatagram = 4096 // the load generator's receive buffer
)

func (p Params) WithDefaults() Params {
	p.Loops = cmp.Or(p.Loops, 1)
	p.Procs = cmp.Or(p.Procs, p.Loops)
	if p.Conns > 0 {
		p.Size, p.Depth = cmp.Or(p.Size, 64), cmp.Or(p.Depth, 1)
	}
	return p
}

func (p Params) Validate() error {
	switch {
	case p.Size > maxBurst/max(p.Depth, 1):
		return fmt.Errorf("size times depth is above %s", metric.FormatSize(maxBurst))
	case p.Kind == Framed && p.Size < wire.FrameHeader:
		return fmt.Errorf("a frame has at least %d bytes", wire.FrameHeader)
	case p.Kind == UDPEcho && (p.Depth > 1 || p.Size > MaxDatagram):
		return fmt.Errorf("datagrams go one at a time, with at most %d bytes", MaxDatagram)
	case p.Depth > 1 && (p.Kind == Stream || p.Kind == Dial || p.Beside()):
		return errors.New("it has no depth")
	case p.Rate > 0 && (p.Kind == Broadcast || p.Kind == Churn || p.Kind == KV || p.Kind == Dial || p.Beside()):
		return errors.New("it has no fixed rate")
	}
	return nil
}

// Beside reports whether only the first connection is timed, and the others are load.
func (p Params) Beside() bool { return p.Kind == BesideWorker || p.Kind == BesideNet }

// BufferSize is a read buffer's size that suits the workload.
func (p Params) BufferSize() int { return min(max(p.Size*p.Depth, 512), 256<<10) }

// String lists the settings that are not defaults.
func (p Params) String() string {
	parts := []string{string(p.Kind)}
	add := func(show bool, format string, value any) {
		if show {
			parts = append(parts, fmt.Sprintf(format, value))
		}
	}
	add(p.Conns == 1, "%d connection", p.Conns)
	add(p.Conns > 1, "%s connections", metric.FormatCount(p.Conns))
	add(p.Size > 0, "%s", metric.FormatSize(p.Size))
	add(p.Depth > 1, "%d deep", p.Depth)
	add(p.Rate > 0, "%s/s", metric.FormatCount(p.Rate))
	add(p.Producers > 1, "%d producers", p.Producers)
	add(p.OwnCall, "%s", "through loop.Call")
	add(p.Timers > 0, "%s live", metric.FormatCount(p.Timers))
	add(p.Interval > 0, "%v", p.Interval)
	add(p.IORatio > 0, "ratio %d", p.IORatio)
	add(p.Loops > 1, "%d loops", p.Loops)
	add(p.Procs > 1 || p.Loops > 1, "GOMAXPROCS %d", p.Procs)
	add(p.Cores > 1, "%d cores", p.Cores)
	return strings.Join(parts, ", ")
}

// Overridden applies the flags. A changed workload no longer has its targets.
func (w Workload) Overridden(o Params) Workload {
	original := w.WithDefaults()
	w.Loops, w.Procs, w.Cores = cmp.Or(o.Loops, w.Loops), cmp.Or(o.Procs, w.Procs), cmp.Or(o.Cores, w.Cores)
	if w.Conns > 0 {
		w.Conns, w.Size = cmp.Or(o.Conns, w.Conns), cmp.Or(o.Size, w.Size)
		w.Depth, w.Rate = cmp.Or(o.Depth, w.Depth), cmp.Or(o.Rate, w.Rate)
	}
	if w.Rate > 0 {
		w.Metric = cmp.Or(w.Metric, metric.P99)
	}
	w.Metric = cmp.Or(w.Metric, metric.PerSecond)
	if w.Params = w.WithDefaults(); w.Params != original {
		w.Name, w.Targets = w.Name+"-custom", nil
	}
	return w
}
