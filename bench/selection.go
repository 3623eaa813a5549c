package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

func (o options) selectWorkloads() ([]Workload, error) {
	all, patterns := catalog(), strings.Split(o.workloads, ",")
	if o.soakFor > 0 {
		all, patterns = []Workload{{Name: "soak", Params: Params{Kind: soak, Conns: 1000}}}, []string{"soak"}
	}
	var selected []Workload
	for _, pattern := range patterns {
		found := false
		for _, w := range all {
			if ok, _ := path.Match(pattern, w.Name); !ok { // a bad pattern matches nothing
				continue
			}
			found, w = true, w.overridden(o.override)
			if err := w.validate(); err != nil {
				return nil, usageErrorf("workload %s: %w", w.Name, err)
			}
			if !slices.ContainsFunc(selected, func(other Workload) bool { return other.Params == w.Params && other.Metric == w.Metric }) {
				selected = append(selected, w)
			}
		}
		if !found {
			return nil, usageErrorf("unknown workload %q: -list shows them", pattern)
		}
	}
	return selected, nil
}

// overridden applies the flags. A changed workload no longer has its targets.
func (w Workload) overridden(o Params) Workload {
	original := w.withDefaults()
	w.Loops, w.Procs, w.Cores = cmp.Or(o.Loops, w.Loops), cmp.Or(o.Procs, w.Procs), cmp.Or(o.Cores, w.Cores)
	if w.Conns > 0 {
		w.Conns, w.Size = cmp.Or(o.Conns, w.Conns), cmp.Or(o.Size, w.Size)
		w.Depth, w.Rate = cmp.Or(o.Depth, w.Depth), cmp.Or(o.Rate, w.Rate)
	}
	if w.Rate > 0 {
		w.Metric = cmp.Or(w.Metric, P99)
	}
	w.Metric = cmp.Or(w.Metric, PerSecond)
	if w.Params = w.withDefaults(); w.Params != original {
		w.Name, w.Targets = w.Name+"-custom", nil
	}
	return w
}

// selectContestants also returns a note on each that cannot run here.
func (h *harness) selectContestants(ctx context.Context, workloads []Workload) (selected []Contestant, notes []string, err error) {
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
			if err := tryBackend(ctx, c.Name); err != nil {
				return nil, nil, err
			}
		}
		kinds := map[Kind]Start{}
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

func (h *harness) prepare(ctx context.Context, c Contestant, kind Kind) error {
	if c.Ours {
		if err := tryBackend(ctx, c.Name); err != nil {
			return err
		}
	}
	if h.Prepare == nil {
		return nil
	}
	return h.Prepare(ctx, c.Name, kind, h.dir)
}
