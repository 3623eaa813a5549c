package harness

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

func (o options) selectWorkloads() ([]workload.Workload, error) {
	all, patterns := workload.Catalog(), strings.Split(o.workloads, ",")
	if o.soakFor > 0 {
		all, patterns = []workload.Workload{{Name: "soak", Params: workload.Params{Kind: workload.Soak, Conns: 1000}}}, []string{"soak"}
	}
	var selected []workload.Workload
	for _, pattern := range patterns {
		found := false
		for _, w := range all {
			if ok, _ := path.Match(pattern, w.Name); !ok { // a bad pattern matches nothing
				continue
			}
			found, w = true, w.Overridden(o.override)
			if err := w.Validate(); err != nil {
				return nil, usageErrorf("workload %s: %w", w.Name, err)
			}
			if !slices.ContainsFunc(selected, func(other workload.Workload) bool { return other.Params == w.Params && other.Metric == w.Metric }) {
				selected = append(selected, w)
			}
		}
		if !found {
			return nil, usageErrorf("unknown workload %q: -list shows them", pattern)
		}
	}
	return selected, nil
}

// selectContestants also returns a note on each that cannot run here.
func (h *harness) selectContestants(ctx context.Context, workloads []workload.Workload) (selected []contestant.Contestant, notes []string, err error) {
	only := strings.FieldsFunc(h.only, func(r rune) bool { return r == ',' })
	for _, name := range only {
		if !slices.Contains(h.names(), name) {
			return nil, nil, usageErrorf("unknown contestant %q: use %s", name, strings.Join(h.names(), ", "))
		}
	}
	for _, c := range h.Contestants {
		if len(only) > 0 && !slices.Contains(only, c.Name) || c.Ours && h.backend != "all" && h.backend != c.Name {
			continue
		}
		if c.Name == h.backend { // asked for by name, it is not just left out
			if err := contestant.TryBackend(ctx, c.Name); err != nil {
				return nil, nil, err
			}
		}
		kinds := map[workload.Kind]contestant.Start{}
		for _, w := range workloads {
			start, able := c.Kinds[w.Kind]
			if _, prepared := kinds[w.Kind]; !able || prepared {
				continue
			}
			err := h.prepare(ctx, c, w.Kind)
			switch note := fmt.Sprintf("%s is left out: %v", c.Name, err); {
			case err == nil:
				kinds[w.Kind] = start
			case !slices.Contains(notes, note):
				notes = append(notes, note)
			}
		}
		if c.Kinds = kinds; len(kinds) > 0 {
			selected = append(selected, c)
		}
	}
	if len(selected) == 0 {
		return nil, nil, errors.New(strings.Join(append([]string{"no contestant can run these workloads"}, notes...), "; "))
	}
	return selected, notes, nil
}

func (h *harness) prepare(ctx context.Context, c contestant.Contestant, kind workload.Kind) error {
	if c.Ours {
		if err := contestant.TryBackend(ctx, c.Name); err != nil {
			return err
		}
	}
	if h.Prepare == nil {
		return nil
	}
	return h.Prepare(ctx, c.Name, kind, h.dir)
}
