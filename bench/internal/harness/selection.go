package harness

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/report"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// splitList reads a list with commas between its items, and perhaps spaces.
func splitList(list string) (items []string) {
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func (o options) selectWorkloads() ([]workload.Workload, error) {
	all, patterns := workload.Catalog(), splitList(o.workloads)
	if o.soakFor > 0 {
		all, patterns = []workload.Workload{{Name: "soak", Params: workload.Params{Kind: workload.Soak, Conns: 1000, Rate: 5000, AllCores: true}}}, []string{"soak"}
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
	if len(selected) == 0 {
		return nil, usageErrorf("-workload names none: -list shows them")
	}
	return selected, nil
}

// selectContestants also returns a note on each that cannot run here.
func (h *harness) selectContestants(ctx context.Context, workloads []workload.Workload) (selected []contestant.Contestant, notes []string, err error) {
	only := splitList(h.only)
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
	return h.Prepare(ctx, c.Name, kind, h.Dir)
}

// versions has a note on each contestant that go.mod does not pin.
func versions(ctx context.Context, contestants []contestant.Contestant) (notes []string) {
	for _, c := range contestants {
		if c.Version != nil {
			notes = append(notes, fmt.Sprintf("One peer is %s.", c.Version(ctx)))
		}
	}
	return notes
}

// entrants returns who takes part in a workload.
func (h *harness) entrants(w workload.Workload, contestants []contestant.Contestant) (entrants []*entrant) {
	for _, c := range contestants {
		if !c.TakesPart(w.Kind) || !h.invited(w, c, contestants) {
			continue
		}
		entrants = append(entrants, &entrant{Contestant: c, kind: w.Kind, result: report.Result{Contestant: c.Name, Ours: c.Ours}})
		if c.Ours && w.Baseline.Name != "" {
			result := report.Result{Contestant: report.BaselineName(c.Name, w.Baseline.Name), Baseline: true}
			entrants = append(entrants, &entrant{Contestant: c, kind: w.Baseline.Kind, result: result})
		}
	}
	return entrants
}

// invited keeps a run short: unless it is asked for by name, a peer takes part only
// where the workload lists it, and the portable backend where it has a target or is
// all that the system has.
func (h *harness) invited(w workload.Workload, c contestant.Contestant, all []contestant.Contestant) bool {
	switch {
	case h.only != "":
		return true
	case !c.Ours:
		return w.Peers == nil || slices.Contains(w.Peers, c.Name)
	case c.Name != "portable" || h.EveryBackend:
		return true
	default:
		return slices.ContainsFunc(w.Targets, func(t workload.Target) bool { return t.Backend == c.Name }) ||
			!slices.ContainsFunc(all, func(other contestant.Contestant) bool { return other.Ours && other.Name != c.Name })
	}
}
