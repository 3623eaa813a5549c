package report

import (
	"slices"
	"strings"
	"time"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// A Row is a workload and its results.
type Row struct {
	workload.Workload
	Turn    time.Duration `json:"turn_ns"`
	Repeats int           `json:"repeats"`
	Results []Result      `json:"results"`
}

// BaselineName is what a backend is called where it runs a workload's baseline.
func BaselineName(backend, baseline string) string { return backend + "-" + baseline }

// rival returns who is best in m among the named contestants and backend's baselines,
// or without names, among the peers. Where m does not rank, it is the first of them.
func (r Row) rival(backend string, names []string, m metric.Metric) (best Result) {
	for _, result := range r.Results {
		named := slices.ContainsFunc(names, func(name string) bool {
			return result.Contestant == name || result.Contestant == BaselineName(backend, name)
		})
		eligible, value := named || len(names) == 0 && result.isPeer(), result.Median(m)
		if eligible && value > 0 && (best.Contestant == "" || m.Ratio(value, best.Median(m)) > 1) {
			best = result
		}
	}
	return best
}

// Summary gives each contestant's main figure on one line.
func (r Row) Summary() string {
	return r.figures(r.Metric, func(Result) bool { return true }) + " " + metric.Headings[r.Metric]
}

// figures lists the chosen contestants, each with its median.
func (r Row) figures(m metric.Metric, chosen func(Result) bool) string {
	var parts []string
	for _, result := range r.Results {
		if chosen(result) {
			parts = append(parts, result.Contestant+" "+cell(result.Median(m), ""))
		}
	}
	return strings.Join(parts, ", ")
}
