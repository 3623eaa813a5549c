package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fairloop/fairloop/bench/internal/metric"
)

// A table is a heading row and then the others.
type table [][]string

const (
	none = "-"
	// bold surrounds text that Markdown is to stress. It stands in for the asterisks
	// until the text's own have been escaped.
	bold = "\x00"
)

func cell(value float64, unit string) string {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return none
	}
	return metric.FormatValue(value) + unit
}

// Write prints every figure of each row, and the targets under the questions that
// they answer. Markdown has the targets first, and text has them last, where a
// terminal leaves them in view.
func (r Report) Write(w io.Writer, markdown bool) error {
	heading, missed := "\n%s\n", `"(missed)"`
	if markdown {
		heading, missed = "\n### %s\n\n", "Bold"
	}
	var details, summary strings.Builder
	for _, row := range r.Rows {
		fmt.Fprintf(&details, heading, escape(fmt.Sprintf("%s: %v; %d turns of %v", row.Name, row.Params, row.Repeats, row.Turn), markdown))
		row.table().write(&details, 1, markdown)
	}
	for rows := r.Rows; len(rows) > 0; {
		n := slices.IndexFunc(rows, func(row Row) bool { return row.Question != rows[0].Question })
		if n < 0 {
			n = len(rows)
		}
		fmt.Fprintf(&summary, heading, escape(rows[0].Question, markdown))
		t := verdicts(rows[:n], markdown)
		t.write(&summary, slices.Index(t[0], "target"), markdown)
		rows = rows[n:]
	}
	notes := append(slices.Clone(r.Notes),
		"Each figure is the median of a contestant's turns.",
		"A ratio is to the best of those whom the line names, and above 1 is always better.",
		"A tie is a difference within the noise of the turns. "+missed+" marks a figure that misses its target.")
	if slices.ContainsFunc(r.Rows, func(row Row) bool { return slices.ContainsFunc(row.Results, Result.clientBound) }) {
		notes = append(notes, "An asterisk means that the client was the bottleneck, so the server may be faster than it shows.")
	}
	if err := r.Failure(); err != nil {
		notes = append(notes, err.Error())
	}
	format := "%[1]s\n%[3]s%[2]s\n%[4]s\n"
	if markdown {
		format = "%[1]s\n%[2]s\n%[4]s\n\n## Every figure\n%[3]s"
	}
	_, err := fmt.Fprintf(w, format, escape(r.Machine, markdown), &summary, &details, escape(strings.Join(notes, "\n"), markdown))
	return err
}

var markdownEscaper = strings.NewReplacer(bold, "**", `\`, `\\`, "*", `\*`, "|", `\|`, "<", `\<`, "[", `\[`, "`", "\\`")

func escape(text string, markdown bool) string {
	if markdown {
		return markdownEscaper.Replace(text)
	}
	return text
}

func (r Row) table() table {
	t := make(table, len(r.Results)+1)
	add := func(heading string, value func(Result) string) {
		column := []string{heading}
		for _, result := range r.Results {
			column = append(column, value(result))
		}
		if slices.ContainsFunc(column[1:], func(text string) bool { return text != none }) {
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
		return none
	})
	best := r.rival("", nil, r.Metric)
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

// write aligns the first columns, which hold words, left, and the others right.
func (t table) write(out *strings.Builder, words int, markdown bool) {
	widths := make([]int, len(t[0]))
	for _, line := range t {
		for i, text := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(text))
		}
	}
	for n, line := range t {
		for i, text := range line {
			switch {
			case markdown:
				fmt.Fprintf(out, "| %s ", escape(text, true))
			case i < words:
				fmt.Fprintf(out, "  %-*s", widths[i], text)
			default:
				fmt.Fprintf(out, "  %*s", widths[i], text)
			}
		}
		if markdown && n == 0 {
			fmt.Fprintf(out, "|\n%s%s", strings.Repeat("| --- ", words), strings.Repeat("| ---: ", max(len(line)-words, 0)))
		}
		if markdown {
			out.WriteByte('|')
		}
		out.WriteByte('\n')
	}
}
