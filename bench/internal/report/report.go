// Package report turns the figures of a run into tables and charts. Its methods are
// goroutine-safe, except [Result.Fail].
package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/fairloop/fairloop/bench/internal/workload"
)

// A Report is a whole run, as -json writes it and -from reads it.
type Report struct {
	Machine string   `json:"machine"`
	Notes   []string `json:"notes,omitempty"`
	Rows    []Row    `json:"rows"`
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
