package report

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/workload"
	"github.com/fairloop/fairloop/internal/looptest"
)

func rates(name string, ours bool, values ...float64) Result {
	result := Result{Contestant: name, Ours: ours}
	for _, value := range values {
		result.Samples = append(result.Samples, metric.Sample{metric.PerSecond: value, metric.P99: 1e6 / value})
	}
	return result
}

func row(name string, targets []workload.Target, results ...Result) Row {
	params := workload.Params{Kind: workload.Echo, Conns: 1000}
	return Row{Workload: workload.Workload{Name: name, Question: "How fast?", Params: params, Metric: metric.PerSecond, Targets: targets}, Results: results}
}

func markdown(t *testing.T, rows ...Row) string {
	var out strings.Builder
	require.NoError(t, Report{Rows: rows}.Write(&out, true))
	return out.String()
}

func TestTargetsNameWhoRanAndMarkMisses(t *testing.T) {
	targets := []workload.Target{
		{Backend: "uring", Ratio: 1.3}, {Backend: "epoll", Ratio: 1.1},
		{Metric: metric.P99, Peers: []string{"slow"}, Ratio: 2}, {Metric: metric.P99, Max: 4000},
	}
	out := markdown(t, row("echo", targets, rates("uring", true, 900, 300, 250), rates("epoll", true, 205, 215),
		rates("slow", false, 100), rates("fast", false, 200), Result{Contestant: "broken", Error: "it <b>crashed"}))
	for _, want := range []string{
		"### How fast?",
		"| echo | echo, 1,000 connections | per second | slow 100, fast 200, broken - | 1.30x, 1.10x | 300 (1.50x) | **210 (1.05x)** |",
		"|  |  | p99 µs | slow 10.0k | 2.00x | 3333 (3.00x) | 4765 (2.10x) |",
		"| up to 4000 | 3333 | **4765** |",
		"| uring | 300 | ±108% | 1.50x | 3333 |",
		`broken failed in echo: it \<b>crashed`,
	} {
		assert.Contains(t, out, want)
	}
}

func TestADifferenceWithinTheNoiseIsATie(t *testing.T) {
	peer := rates("net", false, 90, 100, 110, 100, 100)
	for want, test := range map[string]struct {
		target float64
		turns  []float64
	}{
		"| 95.0 (0.95x tie) |":    {1, []float64{94, 95, 96}},
		"| **115 (1.15x tie)** |": {1.2, []float64{120, 115, 105}},
		"| 106 (1.06x) |":         {1, []float64{96, 106, 116}},
		"| **85.0 (0.85x)** |":    {1, []float64{84, 85, 86}},
		"| 102 (1.02x tie) |":     {1, []float64{102}},
		"| 200 (2.00x) |":         {1, []float64{50, 190, 200, 210, 220}},
		"| **0 (-)** |":           {1, []float64{0, 0, 0}},
	} {
		assert.Contains(t, markdown(t, row("echo", []workload.Target{{Ratio: test.target}}, rates("uring", true, test.turns...), peer)), want)
	}
}

func TestEachBackendMeetsItsOwnBaseline(t *testing.T) {
	baseline := func(backend string, value float64) Result {
		result := rates(BaselineName(backend, "map"), false, value)
		result.Baseline = true
		return result
	}
	out := markdown(t, row("group", []workload.Target{{Peers: []string{"map"}, Ratio: 1.3}, {Ratio: 1}},
		rates("uring", true, 300), baseline("uring", 100), rates("epoll", true, 300), baseline("epoll", 200), rates("net", false, 50)))
	assert.Contains(t, out, "| uring-map 100, epoll-map 200 | 1.30x | 300 (3.00x) | 300 (1.50x) |")
	assert.Contains(t, out, "| net 50.0 | 1.00x | 300 (6.00x) | 300 (6.00x) |")
}

func TestSavedRunsAreMerged(t *testing.T) {
	save := func(machine string, rows ...Row) string {
		data, err := json.Marshal(Report{Machine: machine, Notes: []string{"a note"}, Rows: rows})
		require.NoError(t, err)
		path := filepath.Join(looptest.TempDir(t), "run.json")
		require.NoError(t, os.WriteFile(path, data, 0o600))
		return path
	}
	kept, replacement := row("flood", nil, rates("uring", true, 1)), row("echo-64", nil, rates("uring", true, 3))
	first := save("here", row("echo-64", nil, rates("uring", true, 2), rates("net", false, 2)))
	merged, err := Read(first, save("here", replacement, kept))
	require.NoError(t, err)
	assert.Equal(t, Report{Machine: "here", Notes: []string{"a note"}, Rows: []Row{kept, replacement}}, merged)

	_, err = Read(first, save("there", kept))
	require.ErrorContains(t, err, `from "there"`)
	_, err = Read(save("here", row("flood", nil)))
	require.ErrorContains(t, err, "no results")
}

func TestChartIsDrawn(t *testing.T) {
	path := filepath.Join(looptest.TempDir(t), "run.svg")
	require.NoError(t, Report{Rows: []Row{row("echo", nil, rates("uring", true, 2), Result{Contestant: "<broken>"})}}.Draw(path))
	chart, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(chart), "echo, 1,000 connections")
	assert.NotContains(t, string(chart), "<broken>")
}
