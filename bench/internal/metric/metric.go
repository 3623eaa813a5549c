// Package metric names the figures of a turn, and records and formats them. Only
// the methods that change a Sample or Latencies are not goroutine-safe.
package metric

import (
	"math"
	"time"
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
	TaskShare    Metric = "task_share_percent"   // the tasks' work, of the server's CPU time
	ToGoroutine  Metric = "to_goroutine_percent" // the work of a loop's tasks, of a busy goroutine's
	Downloaded   Metric = "downloaded_mib_per_second"
	ClientBusy   Metric = "client_busy_percent" // the time in which polls found work
)

// A Sample is the figures of one turn.
type Sample map[Metric]float64

var (
	// Columns is the order of the metrics in a table.
	Columns = []Metric{PerSecond, CPUPerOp, CPUPercent, P50, P99, P999, Resident, BytesPerConn, AllocsPerOp, TaskShare, ToGoroutine, Downloaded, ClientBusy}
	// Headings name them there.
	Headings = map[Metric]string{
		PerSecond: "per second", CPUPerOp: "CPU µs each", CPUPercent: "CPU %",
		P50: "p50 µs", P99: "p99 µs", P999: "p99.9 µs",
		Resident: "RSS MiB", BytesPerConn: "B per conn", AllocsPerOp: "allocs each",
		TaskShare: "task %", ToGoroutine: "% of a goroutine", Downloaded: "MiB/s down", ClientBusy: "client %",
	}
)

// Ranks reports whether one value is better than another. A share is not: it should
// be near its setting.
func (m Metric) Ranks() bool { return m != TaskShare && m != ToGoroutine }

// MoreIsBetter reports whether the metric is a rate, and not a cost.
func (m Metric) MoreIsBetter() bool { return m == PerSecond || m == Downloaded }

// Ratio compares two values so that above one, ours is the better. It is not a
// number unless both are positive.
func (m Metric) Ratio(ours, theirs float64) float64 {
	switch {
	case ours <= 0 || theirs <= 0 || !m.Ranks():
		return math.NaN()
	case m.MoreIsBetter():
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

// Percent returns part as a percentage of whole.
func Percent(part, whole time.Duration) float64 {
	return 100 * float64(part) / float64(max(whole, 1))
}

var epoch = time.Now()

// Clock reads only the monotonic clock, at half the cost of time.Now.
func Clock() time.Duration { return time.Since(epoch) }
