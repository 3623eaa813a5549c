// Package metric names the figures of a turn, and records and formats them.
package metric

import (
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// A Metric names a figure and its unit.
type Metric string

// The metrics. An operation is a message, a task or a timer.
const (
	PerSecond    Metric = "per_second"
	CPUPerOp     Metric = "cpu_us_per_op"
	CPUPercent   Metric = "cpu_percent"
	P50          Metric = "p50_us"
	P99          Metric = "p99_us"
	P999         Metric = "p999_us"
	Resident     Metric = "resident_mib"
	BytesPerConn Metric = "bytes_per_conn"
	AllocsPerOp  Metric = "allocs_per_op"
	IOShare      Metric = "io_share_percent"    // of I/O and task time, by the loop's account
	TaskShare    Metric = "task_share_percent"  // of the wall clock, by counting tasks
	ClientBusy   Metric = "client_busy_percent" // the time in which polls found work
)

// A Sample is the figures of one turn.
type Sample map[Metric]float64

var (
	Columns  = []Metric{PerSecond, CPUPerOp, CPUPercent, P50, P99, P999, Resident, BytesPerConn, AllocsPerOp, IOShare, TaskShare, ClientBusy}
	Headings = map[Metric]string{
		PerSecond: "per second", CPUPerOp: "CPU µs each", CPUPercent: "CPU %",
		P50: "p50 µs", P99: "p99 µs", P999: "p99.9 µs",
		Resident: "RSS MiB", BytesPerConn: "B per conn", AllocsPerOp: "allocs each",
		IOShare: "I/O %", TaskShare: "task %", ClientBusy: "client %",
	}
)

// Ratio compares two values so that above one, ours is the better. It is not a
// number unless both are positive.
func (m Metric) Ratio(ours, theirs float64) float64 {
	switch {
	case ours <= 0 || theirs <= 0:
		return math.NaN()
	case m == PerSecond:
		return ours / theirs
	default:
		return theirs / ours
	}
}

// AddRate records that ops operations took elapsed, and cpu on the processor.
func (s Sample) AddRate(ops int, elapsed, cpu time.Duration) {
	s[PerSecond] = float64(ops) / elapsed.Seconds()
	s[CPUPercent] = Percent(cpu, elapsed)
	if ops > 0 {
		s[CPUPerOp] = cpu.Seconds() * 1e6 / float64(ops)
	}
}

func Percent(part, whole time.Duration) float64 {
	return 100 * float64(part) / float64(max(whole, 1))
}

const maxLatency = time.Minute

type Latencies struct{ histogram *hdrhistogram.Histogram }

func NewLatencies() Latencies { return Latencies{hdrhistogram.New(1, int64(maxLatency), 3)} }

func (l Latencies) Record(d time.Duration) {
	_ = l.histogram.RecordValue(int64(min(max(d, 1), maxLatency))) // fails only out of range
}

func (l Latencies) Sample() Sample {
	s := Sample{}
	if l.histogram.TotalCount() > 0 {
		for metric, percentile := range map[Metric]float64{P50: 50, P99: 99, P999: 99.9} {
			s[metric] = float64(l.histogram.ValueAtPercentile(percentile)) / 1e3
		}
	}
	return s
}

var epoch = time.Now()

// Clock reads only the monotonic clock, at half the cost of time.Now.
func Clock() time.Duration { return time.Since(epoch) }

// Reset forgets what was recorded.
func (l Latencies) Reset() { l.histogram.Reset() }
