package report

import (
	"math"
	"slices"

	"github.com/fairloop/fairloop/bench/internal/metric"
)

// A Result is one contestant's turns in one workload.
type Result struct {
	Contestant string          `json:"contestant"`
	Ours       bool            `json:"ours,omitempty"`
	Baseline   bool            `json:"baseline,omitempty"` // fairloop, as its own yardstick
	Samples    []metric.Sample `json:"samples"`
	Error      string          `json:"error,omitempty"`
}

func (r Result) isPeer() bool { return !r.Ours && !r.Baseline }

// Fail records err, unless it is nil. It drops the figures too, since those of a server
// that went wrong do not count.
func (r *Result) Fail(err error) {
	if err != nil {
		r.Error, r.Samples = err.Error(), nil
	}
}

func (r Result) sorted(m metric.Metric) (values []float64) {
	for _, sample := range r.Samples {
		if value, ok := sample[m]; ok {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return values
}

// Median is not a number if no turn has the metric.
func (r Result) Median(m metric.Metric) float64 {
	values := r.sorted(m)
	if len(values) == 0 {
		return math.NaN()
	}
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// usual returns the range of sorted values. Of five or more, it leaves out the least and
// the greatest.
func usual(values []float64) (low, high float64) {
	switch {
	case len(values) < 2:
		return math.NaN(), math.NaN()
	case len(values) >= 5:
		values = values[1 : len(values)-1]
	}
	return values[0], values[len(values)-1]
}

// spread is half the usual range of the turns, as a percentage of their median.
func (r Result) spread(m metric.Metric) float64 {
	low, high := usual(r.sorted(m))
	return 50 * (high - low) / math.Abs(r.Median(m))
}

// ties reports that the run cannot tell two contestants apart: each is ahead in some
// rounds, or their medians are closer than one program's are from run to run. Turns
// are compared within a round, since the machine's speed drifts between rounds.
func (r Result) ties(other Result, m metric.Metric) bool {
	const closest = 1.03
	var leads []float64
	for round := range min(len(r.Samples), len(other.Samples)) {
		leads = append(leads, r.Samples[round][m]-other.Samples[round][m])
	}
	slices.Sort(leads)
	low, high := usual(leads)
	ratio := m.Ratio(r.Median(m), other.Median(m))
	return low <= 0 && high >= 0 || ratio < closest && 1/ratio < closest
}

// clientBound reports that the client had next to no time to spare, or much less
// than the server, so that the server may be able to do more than its rate shows.
func (r Result) clientBound() bool {
	busy := r.Median(metric.ClientBusy)
	return busy >= 98 || busy >= 85 && r.Median(metric.CPUPercent) < 90
}

func (r Result) mark() string {
	if r.clientBound() {
		return "*"
	}
	return ""
}
