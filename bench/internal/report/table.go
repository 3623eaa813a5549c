package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// A table is a heading row and then the others.
type table [][]string

func cell(value float64, unit string) string {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return "-"
	}
	return metric.FormatValue(value) + unit
}

func (r Report) Write(w io.Writer, markdown bool) error {
	var out strings.Builder
	title := "\n%s\n"
	if markdown {
		title = "\n### %s\n\n"
	}
	fmt.Fprintf(&out, "%s. Medians of %d turns of %v.\n", r.Machine, r.Repeats, r.Turn)
	targets := table{{"workload", "measure", "against", "its figure", "target", "uring", "epoll"}}
	notes, clientBound := slices.Clone(r.Notes), false
	for _, row := range r.Rows {
		fmt.Fprintf(&out, title, row.Name+": "+row.String())
		row.table().write(&out, markdown)
		targets = append(targets, row.verdicts()...)
		clientBound = clientBound || slices.ContainsFunc(row.Results, Result.clientBound)
	}
	// A run of one or two workloads needs no summary.
	if len(r.Rows) > 2 {
		fmt.Fprintf(&out, title, "Targets")
		targets.write(&out, markdown)
	}
	notes = append(notes, "A ratio above 1 is better than the peer, also where less is better.")
	if clientBound {
		notes = append(notes, "An asterisk means that the client was the bottleneck, so the server may be faster than it shows.")
	}
	if err := r.Failure(); err != nil {
		notes = append(notes, err.Error())
	}
	_, err := fmt.Fprintf(w, "%s\n%s\n", &out, strings.Join(notes, "\n"))
	return err
}

func (r Result) mark() string {
	if r.clientBound() {
		return "*"
	}
	return ""
}

func (r Row) table() table {
	t := make(table, len(r.Results)+1)
	add := func(heading string, value func(Result) string) {
		column := []string{heading}
		for _, result := range r.Results {
			column = append(column, value(result))
		}
		if slices.ContainsFunc(column[1:], func(text string) bool { return text != "-" }) {
			for i, text := range column {
				t[i] = append(t[i], text)
			}
		}
	}
	add("", func(result Result) string { return result.Contestant + result.mark() })
	add(metric.Headings[r.Metric], func(result Result) string { return cell(result.Median(r.Metric), "") })
	add("spread", func(result Result) string {
		if spread := result.spread(r.Metric); spread < math.Inf(1) {
			return fmt.Sprintf("±%.0f%%", spread)
		}
		return "-"
	})
	best := r.rival("", r.Metric)
	add("to "+best.Contestant, func(result Result) string {
		return cell(r.Metric.Ratio(result.Median(r.Metric), best.Median(r.Metric)), "x")
	})
	for _, m := range metric.Columns {
		if m != r.Metric {
			add(metric.Headings[m], func(result Result) string { return cell(result.Median(m), "") })
		}
	}
	return t
}

// verdicts has a line for each target. Those that differ only in their backend
// share one.
func (r Row) verdicts() (lines table) {
	targets := r.Targets
	if len(targets) == 0 {
		targets = []workload.Target{{Ratio: math.NaN()}}
	}
	const goalColumn, firstBackend = 4, 5
	for _, target := range targets {
		m := cmp.Or(target.Metric, r.Metric)
		rival := r.rival(target.Peer, m)
		line := []string{r.Name, metric.Headings[m], cmp.Or(rival.Contestant, "-"), cell(rival.Median(m), ""), cell(target.Ratio, "x"), "-", "-"}
		if target.Ratio == 0 {
			line[2], line[3], line[goalColumn] = "-", "-", fmt.Sprintf("%g to %g", target.Min, target.Max)
		}
		if last := len(lines) - 1; last >= 0 && target.Backend != "" && target.Peer == "" {
			lines[last][goalColumn] += ", " + line[goalColumn]
			line = lines[last]
		} else {
			lines = append(lines, line)
		}
		for i, name := range []string{"uring", "epoll"} {
			if target.Backend == "" || target.Backend == name {
				line[firstBackend+i] = verdict(target, m, r.rival(name, m), rival)
			}
		}
	}
	return lines
}

func verdict(t workload.Target, m metric.Metric, ours, rival Result) string {
	value := ours.Median(m)
	text, missed := cell(value, ""), value < t.Min || value > t.Max
	if t.Ratio != 0 {
		ratio := m.Ratio(value, rival.Median(m))
		text, missed = cell(ratio, "x"+ours.mark()), ratio < t.Ratio
	}
	if missed {
		return "(missed) " + text
	}
	return text
}

// write aligns the first column left and the others right.
func (t table) write(out *strings.Builder, markdown bool) {
	widths := make([]int, len(t[0]))
	for _, line := range t {
		for i, text := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(text))
		}
	}
	for n, line := range t {
		if markdown {
			fmt.Fprintf(out, "| %s |\n", strings.ReplaceAll(strings.Join(line, " | "), "*", `\*`))
			if n == 0 {
				fmt.Fprintf(out, "| --- |%s\n", strings.Repeat(" ---: |", len(line)-1))
			}
			continue
		}
		for i, text := range line {
			if i == 0 {
				fmt.Fprintf(out, "  %-*s", widths[i], text)
			} else {
				fmt.Fprintf(out, "  %*s", widths[i], text)
			}
		}
		out.WriteByte('\n')
	}
}
