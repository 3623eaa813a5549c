package harness

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/report"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

func rates(name string, ours bool, values ...float64) report.Result {
	result := report.Result{Contestant: name, Ours: ours}
	for _, value := range values {
		result.Samples = append(result.Samples, metric.Sample{metric.PerSecond: value, metric.P99: 1e6 / value})
	}
	return result
}

func TestSavedReportIsRedrawn(t *testing.T) {
	row := report.Row{
		Workload: workload.Workload{Name: "echo", Params: workload.Params{Kind: workload.Echo, Conns: 1000}, Metric: metric.PerSecond, Targets: []workload.Target{
			{Backend: "uring", Ratio: 1.3}, {Backend: "epoll", Ratio: 1.1}, {Metric: metric.P99, Peer: "slow", Ratio: 2},
		}},
		Results: []report.Result{
			rates("uring", true, 900, 300, 150), rates("epoll", true, 200, 220),
			rates("slow", false, 100), rates("fast", false, 200), {Contestant: "broken", Error: "it crashed"},
		},
	}
	saved, err := json.Marshal(report.Report{Rows: []report.Row{row, row, row}})
	require.NoError(t, err)
	from, svg := filepath.Join(t.TempDir(), "run.json"), filepath.Join(t.TempDir(), "run.svg")
	require.NoError(t, os.WriteFile(from, saved, 0o600))

	var out strings.Builder
	suite := Suite{Duration: 1, Repeats: 1}
	require.NoError(t, suite.Main(t.Context(), []string{"-from", from, "-markdown", "-svg", svg}, &out, io.Discard))
	for _, want := range []string{
		"| uring | 300 | ±125% | 1.50x | 3333 |",
		"| echo | per second | fast | 200 | 1.30x, 1.10x | 1.50x | (missed) 1.05x |",
		"| echo | p99 µs | slow | 10.0k | 2.00x | 3.00x | 2.10x |",
		"broken failed in echo: it crashed",
	} {
		assert.Contains(t, out.String(), want)
	}
	chart, err := os.ReadFile(svg)
	require.NoError(t, err)
	assert.Contains(t, string(chart), "echo, 1,000 connections")
}
