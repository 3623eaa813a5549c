package metric

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const maxLatency = time.Minute

// Latencies is a histogram of delays.
type Latencies struct{ histogram *hdrhistogram.Histogram }

// NewLatencies returns an empty one.
func NewLatencies() Latencies { return Latencies{hdrhistogram.New(1, int64(maxLatency), 3)} }

// Record adds a delay, and does not allocate.
func (l Latencies) Record(d time.Duration) {
	_ = l.histogram.RecordValue(int64(min(max(d, 1), maxLatency))) // fails only out of range
}

// Reset forgets what was recorded.
func (l Latencies) Reset() { l.histogram.Reset() }

// Sample returns the percentiles, if anything was recorded.
func (l Latencies) Sample() Sample {
	s := Sample{}
	if l.histogram.TotalCount() > 0 {
		for metric, percentile := range map[Metric]float64{P50: 50, P99: 99, P999: 99.9} {
			s[metric] = float64(l.histogram.ValueAtPercentile(percentile)) / 1e3
		}
	}
	return s
}
