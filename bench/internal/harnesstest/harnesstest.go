// Package harnesstest checks that a benchmark command's rows really measure something.
package harnesstest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/bench/internal/harness"
	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/report"
	"github.com/fairloop/fairloop/bench/internal/workload"
	"github.com/fairloop/fairloop/internal/looptest"
)

// Measure runs a suite and returns its report.
func Measure(t *testing.T, s harness.Suite, args ...string) (r report.Report) {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, s.Main(t.Context(), append(args, "-json"), &out, io.Discard))
	require.NoError(t, json.Unmarshal(out.Bytes(), &r))
	return r
}

// Samples returns one row of each sort that the catalog has.
func Samples() (rows []workload.Workload) {
	seen := map[workload.Params]bool{}
	for _, w := range workload.Catalog() {
		sort := workload.Params{Kind: w.Kind, Memory: w.Memory, Text: w.Text, OwnCall: w.OwnCall}
		if w.Segmented() {
			sort.Depth = w.Depth
		}
		if !seen[sort] {
			seen[sort], rows = true, append(rows, w)
		}
	}
	return rows
}

// Work runs a small version of a row, and returns an error if the contestant gets no
// work done in it. A loaded machine may leave a short turn empty, so turns grow until
// one is not, up to longest.
func Work(t *testing.T, s harness.Suite, w workload.Workload, contestant string, longest time.Duration) (err error) {
	t.Helper()
	args := []string{"-workload", w.Name, "-only", contestant, "-conns", "2", "-downloads", "2", "-timers", "1000", "-cores", "1", "-repeats", "1"}
	if w.Segmented() || w.Kind == workload.UDPBurst { // whole bursts nearly fill a socket's buffer, and a lost datagram is an error
		args = append(args, "-depth", "4")
	}
	var kind backend.Kind
	if kind.UnmarshalText([]byte(contestant)) == nil {
		looptest.Require(t, kind)
	}
	for turn := 10 * time.Millisecond; turn <= longest; turn *= 3 {
		r := Measure(t, s, append(args, "-duration", turn.String())...)
		require.Len(t, r.Rows, 1)
		if err = idle(r.Rows[0]); err == nil {
			break
		}
	}
	return err
}

func idle(row report.Row) error {
	needed := []metric.Metric{metric.Resident}
	switch {
	case row.Memory, row.Kind == workload.Idle: // their clients fail without a reply
	case row.Kind.In(workload.Submit, workload.TimerLate):
		needed = append(needed, metric.P50)
	default:
		needed = append(needed, metric.PerSecond)
	}
	if row.Kind.HasTasks() && row.Kind != workload.TimerBurst { // so few timers may be over in time
		needed = append(needed, metric.TaskShare)
	}
	if row.Downloads > 0 {
		needed = append(needed, metric.Downloaded)
	}
	for _, result := range row.Results {
		for _, m := range needed {
			if value := result.Median(m); math.IsNaN(value) || value <= 0 {
				return fmt.Errorf("%s has %v for %s in %s", result.Contestant, value, m, row.Name)
			}
		}
	}
	return nil
}
