package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// backends returns those of fairloop that took part in any of the rows.
func backends(rows []Row) (names []string) {
	for _, row := range rows {
		for _, result := range row.Results {
			if result.Ours && !slices.Contains(names, result.Contestant) {
				names = append(names, result.Contestant)
			}
		}
	}
	return names
}

// verdicts has a line for each target of the rows, with a column for each backend.
func verdicts(rows []Row, markdown bool) table {
	ours := backends(rows)
	t := table{append([]string{"row", "workload", "measure", "against", "target"}, ours...)}
	for _, row := range rows {
		name, settings := row.Name, row.String()
		for _, targets := range row.targetLines() {
			m := cmp.Or(targets[0].Metric, row.Metric)
			var goals []string
			for _, target := range targets {
				goals = append(goals, goal(target))
			}
			line := []string{name, settings, metric.Headings[m], row.against(targets[0], m, ours), strings.Join(goals, ", ")}
			for _, backend := range ours {
				line = append(line, row.verdict(targets, backend, m, markdown))
			}
			if slices.ContainsFunc(line[len(line)-len(ours):], func(text string) bool { return text != none }) || name != "" {
				t, name, settings = append(t, line), "", ""
			}
		}
	}
	if !markdown { // a terminal is narrow, and has just shown the settings
		for i := range t {
			t[i] = slices.Delete(t[i], 1, 2)
		}
	}
	return t
}

// targetLines puts targets together that differ only in their backend and its goal.
func (r Row) targetLines() (lines [][]workload.Target) {
	if len(r.Targets) == 0 {
		return [][]workload.Target{{{}}}
	}
	for i, target := range r.Targets {
		if previous := r.Targets[max(i-1, 0)]; i > 0 && target.Backend != "" && previous.Backend != "" && slices.Equal(target.Peers, previous.Peers) {
			lines[len(lines)-1] = append(lines[len(lines)-1], target)
		} else {
			lines = append(lines, []workload.Target{target})
		}
	}
	return lines
}

// against names everyone whom the target compares fairloop with.
func (r Row) against(t workload.Target, m metric.Metric, ours []string) string {
	return cmp.Or(r.figures(m, func(result Result) bool {
		if len(t.Peers) == 0 {
			return result.isPeer()
		}
		return slices.ContainsFunc(t.Peers, func(name string) bool {
			return result.Contestant == name || slices.ContainsFunc(ours, func(backend string) bool { return result.Contestant == BaselineName(backend, name) })
		})
	}), none)
}

func goal(t workload.Target) string {
	switch {
	case t.Ratio > 0:
		return cell(t.Ratio, "x")
	case t.Min > 0 && t.Max > 0:
		return fmt.Sprintf("%g to %g", t.Min, t.Max)
	case t.Min > 0:
		return fmt.Sprintf("%g or more", t.Min)
	case t.Max > 0:
		return "up to " + cell(t.Max, "")
	default:
		return none
	}
}

// verdict gives a backend's figure, and how it stands to its target among those of a line.
func (r Row) verdict(targets []workload.Target, backend string, m metric.Metric, markdown bool) string {
	i := slices.IndexFunc(targets, func(t workload.Target) bool { return t.Backend == "" || t.Backend == backend })
	j := slices.IndexFunc(r.Results, func(result Result) bool { return result.Contestant == backend })
	if i < 0 || j < 0 {
		return none
	}
	t, ours := targets[i], r.Results[j]
	value, rival := ours.Median(m), r.rival(backend, t.Peers, m)
	text, missed := cell(value, ""), t.Min > 0 && value < t.Min || t.Max > 0 && value > t.Max
	if t.Min == 0 && t.Max == 0 && m.Ranks() && rival.Contestant != "" {
		ratio, tie := m.Ratio(value, rival.Median(m)), ours.ties(rival, m)
		comparison := cell(ratio, "x")
		if tie {
			comparison += " tie"
		}
		text = fmt.Sprintf("%s%s (%s)", text, ours.mark(), comparison)
		// A tie is level. No figure at all is a miss.
		missed = t.Ratio > 0 && (math.IsNaN(ratio) || ratio < t.Ratio && (!tie || t.Ratio != 1))
	}
	switch {
	case !missed || t.Backend == "" && backend == "portable": // only a target that names it holds for portable
		return text
	case markdown:
		return bold + text + bold
	default:
		return "(missed) " + text
	}
}
