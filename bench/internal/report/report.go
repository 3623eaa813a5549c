// Package report turns the figures of a run into tables and charts.
package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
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
	Machine string   `json:"machine"`
	Notes   []string `json:"notes,omitempty"`
	Rows    []Row    `json:"rows"`
}

// A Row is a workload and its results.
type Row struct {
	workload.Workload
	Turn    time.Duration `json:"turn_ns"`
	Repeats int           `json:"repeats"`
	Results []Result      `json:"results"`
}

// Read merges saved runs, in the order of the catalog. A row replaces an earlier one
// of its name whole, so that each comparison stays within one run.
func Read(paths ...string) (merged Report, err error) {
	for _, path := range paths {
		r, err := readOne(path)
		if err != nil {
			return Report{}, err
		}
		if merged.Machine = cmp.Or(merged.Machine, r.Machine); r.Machine != merged.Machine {
			return Report{}, fmt.Errorf("%s is from %q, and %s from %q", paths[0], merged.Machine, path, r.Machine)
		}
		merged.Rows = append(slices.DeleteFunc(merged.Rows, func(old Row) bool {
			return slices.ContainsFunc(r.Rows, func(row Row) bool { return row.Name == old.Name })
		}), r.Rows...)
		merged.Notes = append(merged.Notes, r.Notes...)
	}
	if len(merged.Rows) == 0 {
		return merged, errors.New("no file is named")
	}
	slices.Sort(merged.Notes)
	merged.Notes = slices.Compact(merged.Notes)
	place := map[string]int{}
	for i, w := range workload.Catalog() {
		place[w.Name], place[w.Name+workload.CustomSuffix] = i, i
	}
	slices.SortStableFunc(merged.Rows, func(a, b Row) int { return place[a.Name] - place[b.Name] })
	return merged, nil
}

func readOne(path string) (r Report, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(data, &r); err != nil {
		return r, fmt.Errorf("%s: %w", path, err)
	}
	if len(r.Rows) == 0 || slices.ContainsFunc(r.Rows, func(row Row) bool { return len(row.Results) == 0 }) {
		return r, fmt.Errorf("%s has no results, or a row without any", path)
	}
	return r, nil
}

// DescribeMachine names the processor, the system and the version of Go.
func DescribeMachine(cores int) string {
	// Either file may be missing, and then its part is empty.
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	_, model, _ := strings.Cut(string(cpuinfo), "model name\t: ")
	model, _, _ = strings.Cut(model, "\n")
	kernel := strings.TrimSpace(runtime.GOOS + " " + string(release))
	return fmt.Sprintf("%s, %d cores, %s, %s", cmp.Or(model, runtime.GOARCH), cores, kernel, runtime.Version())
}

// Failure joins the errors of the contestants.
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
