package workload

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/wire"
)

// Params are the settings of a workload.
type Params struct {
	Kind  Kind `json:"kind"`
	Conns int  `json:"conns,omitempty"`
	Size  int  `json:"size,omitempty"`  // bytes in a message
	Depth int  `json:"depth,omitempty"` // messages sent before replies are awaited
	// Rate is messages a second over all connections. At zero each connection
	// sends as soon as it has its replies.
	Rate int `json:"rate,omitempty"`
	// Memory measures the growth with each further idle connection, in place of speed.
	Memory bool `json:"memory,omitempty"`
	Text   bool `json:"text,omitempty"` // WebSocket messages are text

	// AllCores sets the server up as a program with default settings finds itself: with
	// every core, and a processor and a loop for each. The clients then share its cores.
	AllCores bool `json:"all_cores,omitempty"`
	Loops    int  `json:"loops,omitempty"`
	Procs    int  `json:"procs,omitempty"` // GOMAXPROCS; by default Loops
	Cores    int  `json:"cores,omitempty"` // by default Procs, but never the client's
	IORatio  int  `json:"io_ratio,omitempty"`

	Downloads  int           `json:"downloads,omitempty"`  // connections that download, besides Conns
	Goroutines int           `json:"goroutines,omitempty"` // busy ones for each processor
	Producers  int           `json:"producers,omitempty"`
	Timers     int           `json:"timers,omitempty"`      // how many are live
	Interval   time.Duration `json:"interval_ns,omitempty"` // a task's cost, a gap or a delay
	// OwnCall has Call wait through the library, where that has a way to, rather
	// than on a channel.
	OwnCall bool `json:"own_call,omitempty"`
}

const (
	// MaxBurst bounds what a connection sends at once.
	MaxBurst = 64 << 20
	// MaxDatagram is the load generator's receive buffer.
	MaxDatagram = 4096
	// Limits of the kernel on datagrams that travel as one.
	maxSegments, maxSegmented = 64, 65507
)

// WithDefaults fills in the settings that are zero.
func (p Params) WithDefaults() Params {
	if p.AllCores {
		p.Cores = cmp.Or(p.Cores, runtime.NumCPU())
		p.Procs = cmp.Or(p.Procs, p.Cores)
		p.Loops = cmp.Or(p.Loops, p.Procs)
	}
	p.Loops = cmp.Or(p.Loops, 1)
	p.Procs = cmp.Or(p.Procs, p.Loops)
	if p.Conns > 0 {
		p.Size, p.Depth = cmp.Or(p.Size, 64), cmp.Or(p.Depth, 1)
	}
	return p
}

// Validate refuses settings that the workload's kind cannot honour.
func (p Params) Validate() error {
	switch k := p.Kind; {
	case p.Size > MaxBurst/max(p.Depth, 1):
		return fmt.Errorf("size times depth is above %s", metric.FormatSize(MaxBurst))
	case k == Framed && p.Size < wire.FrameHeader:
		return fmt.Errorf("a frame has at least %d bytes", wire.FrameHeader)
	case k == WSBroadcast && p.Size < 2:
		return errors.New("a message of one byte would join the audience")
	case k.In(UDPEcho, UDPBurst) && (p.Size > MaxDatagram || p.Depth > maxSegments || p.Size*p.Depth > maxSegmented):
		return fmt.Errorf("a datagram has at most %d bytes, and a burst %d datagrams and %d bytes", MaxDatagram, maxSegments, maxSegmented)
	case p.Depth > 1 && (k.In(Stream, Dial, WSUpgrade, GRPC) || k.IsGateway() || k.Beside()):
		return errors.New("it has no depth")
	case p.Rate > 0 && (k.Broadcasts() || k.Reconnects() || k.Beside() || k.In(KV, Dial, GRPC) || p.Segmented() || p.Memory):
		return errors.New("it has no fixed rate")
	}
	return nil
}

// Segmented reports whether the client sends bursts of datagrams.
func (p Params) Segmented() bool { return p.Kind == UDPEcho && p.Depth > 1 }

// SingleUse reports whether each turn needs a new server. One that has held the
// connections once has the memory for them, and a burst of timers comes only once.
func (p Params) SingleUse() bool { return p.Memory || p.Kind == TimerBurst }

// DownloadSize is the length of the reply to a request for a download.
func (p Params) DownloadSize() int {
	switch p.Kind {
	case File:
		return p.Size
	case DownloadFile:
		return 32 * metric.MiB
	default:
		return 4 * metric.MiB
	}
}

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
	add(p.Downloads > 0, "%d downloads", p.Downloads)
	add(p.Goroutines > 0, "%d goroutines", p.Goroutines*p.Procs)
	add(p.Conns == 1, "%d connection", p.Conns)
	add(p.Conns > 1 && !p.Memory, "%s connections", metric.FormatCount(p.Conns))
	add(p.Conns > 1 && p.Memory, "%s idle connections", metric.FormatCount(p.Conns))
	add(p.Size > 0 && !p.Memory, "%s", metric.FormatSize(p.Size))
	add(p.Text, "%s", "text")
	add(p.Depth > 1, "%d deep", p.Depth)
	add(p.Rate > 0, "%s/s", metric.FormatCount(p.Rate))
	add(p.Producers > 1, "%d producers", p.Producers)
	add(p.OwnCall, "%s", "through loop.Call")
	add(p.Timers > 0, "%s timers", metric.FormatCount(p.Timers))
	add(p.Interval > 0, "%v", p.Interval)
	add(p.IORatio > 0, "ratio %d", p.IORatio)
	add(p.Loops > 1, "%d loops", p.Loops)
	add(p.Procs != p.Loops, "GOMAXPROCS %d", p.Procs)
	add(p.Cores > 1, "%d cores", p.Cores)
	return strings.Join(parts, ", ")
}
