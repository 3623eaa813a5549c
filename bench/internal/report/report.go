// Package report turns the figures of a run into tables and charts.
package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// A Report is a whole run, as -json writes it and -from reads it.
type Report struct {
	Machine string        `json:"machine"`
	Turn    time.Duration `json:"turn_ns"`
	Repeats int           `json:"repeats"`
	Notes   []string      `json:"notes,omitempty"`
	Rows    []Row         `json:"rows"`
}

// A Row is a workload and its results.
type Row struct {
	workload.Workload
	Results []Result `json:"results"`
}

// A Result is one contestant's turns in one workload.
type Result struct {
	Contestant string          `json:"contestant"`
	Ours       bool            `json:"ours,omitempty"`
	Samples    []metric.Sample `json:"samples"`
	Error      string          `json:"error,omitempty"`
}

func Read(path string) (r Report, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(data, &r); err != nil {
		return Report{}, fmt.Errorf("%s: %w", path, err)
	}
	if len(r.Rows) == 0 {
		return r, fmt.Errorf("%s has no results", path)
	}
	return r, nil
}

func DescribeMachine(cores int) string {
	// Either file may be hidden, and then its part is empty.
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	_, model, _ := strings.Cut(string(cpuinfo), "model name\t: ")
	model, _, _ = strings.Cut(model, "\n")
	return fmt.Sprintf("%s, %d cores, Linux %s, %s", cmp.Or(model, runtime.GOARCH), cores, strings.TrimSpace(string(release)), runtime.Version())
}

func (r Report) Failure() error {
	var failures []error
	for _, row := range r.Rows {
		for _, result := range row.Results {
			if result.Error != "" {
				failures = append(failures, fmt.Errorf("%s failed in %s: %s", result.Contestant, row.Name, result.Error))
			}
		}
	}
	return errors.Join(failures...)
}

// Fail drops the figures too: those of a server that went wrong do not count.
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

// spread is half the range of the turns, as a percentage of their median.
func (r Result) spread(m metric.Metric) float64 {
	values := r.sorted(m)
	if len(values) < 2 {
		return math.NaN()
	}
	return 50 * (values[len(values)-1] - values[0]) / math.Abs(r.Median(m))
}

// clientBound reports that the client had next to no time to spare, or much less
// than the server, so that the server may be able to do more than its rate shows.
func (r Result) clientBound() bool {
	busy := r.Median(metric.ClientBusy)
	return busy >= 98 || busy >= 85 && r.Median(metric.CPUPercent) < 90
}

// rival returns the named contestant, or without a name, the peer that is best in m.
func (r Row) rival(name string, m metric.Metric) (best Result) {
	for _, result := range r.Results {
		if result.Contestant == name {
			return result
		}
		value := result.Median(m)
		if name == "" && !result.Ours && value > 0 && (best.Contestant == "" || m.Ratio(value, best.Median(m)) > 1) {
			best = result
		}
	}
	return best
}

// Summary gives each contestant's main figure on one line.
func (r Row) Summary() string {
	var line strings.Builder
	for _, result := range r.Results {
		fmt.Fprintf(&line, " %s %s,", result.Contestant, cell(result.Median(r.Metric), ""))
	}
	return strings.TrimSuffix(line.String(), ",") + " " + metric.Headings[r.Metric]
}
