package harness_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/harness"
	"github.com/fairloop/fairloop/bench/internal/harnesstest"
	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/report"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
	"github.com/fairloop/fairloop/internal/looptest"
)

// faulty is a server that passes its input through spoil.
func faulty(name string, spoil func([]byte) []byte) contestant.Contestant {
	return contestant.Contestant{Name: name, Kinds: contestant.Serving(func(job workload.Job) (contestant.Subject, error) {
		listener, err := net.Listen(job.ListenAddr())
		if err != nil {
			return contestant.Subject{}, err
		}
		go func() {
			for {
				conn, err := listener.Accept()
				contestant.Must(err)
				go func() {
					defer conn.Close()
					for buffer := make([]byte, 64*metric.KiB); ; {
						n, err := conn.Read(buffer)
						if err != nil {
							return
						}
						_, _ = conn.Write(spoil(buffer[:n]))
					}
				}()
			}
		}()
		return contestant.ListeningAt(listener.Addr()), nil
	}, workload.Echo, workload.Soak)}
}

func testSuite() harness.Suite {
	var first []byte
	return harness.Suite{
		Name: "bench", Workloads: "echo-64", Duration: 20 * time.Millisecond, Repeats: 1,
		Contestants: []contestant.Contestant{
			contestant.Fairloop(backend.Uring), contestant.Fairloop(backend.Epoll), contestant.Fairloop(backend.Portable), contestant.Net(),
			faulty("flips", func(p []byte) []byte { p[len(p)-1] ^= 1; return p }),
			faulty("doubles", func(p []byte) []byte { return bytes.Repeat(p, 2) }),
			faulty("stale", func(p []byte) []byte {
				if first == nil {
					first = bytes.Clone(p)
				}
				return first
			}),
			faulty("mute", func([]byte) []byte { return nil }),
			faulty("stalls", func(p []byte) []byte { time.Sleep(10 * time.Millisecond); return p }),
		},
	}
}

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "child" {
		if err := testSuite().Main(context.Background(), os.Args[1:], os.Stdout, os.Stderr); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	// A race build would otherwise sleep for a second at each child's exit.
	contestant.Must(os.Setenv("GORACE", "atexit_sleep_ms=0"))
	os.Exit(m.Run())
}

func command(t *testing.T, args ...string) (string, error) {
	var out bytes.Buffer
	err := testSuite().Main(t.Context(), args, &out, io.Discard)
	return out.String(), err
}

func measure(t *testing.T, args ...string) report.Report {
	t.Helper()
	return harnesstest.Measure(t, testSuite(), args...)
}

// A row's code is the same on each backend, so they take the rows in turn.
func TestEveryKindOfWorkloadGetsWorkDone(t *testing.T) {
	contestants := testSuite().Contestants
	backends, standard := contestants[:3], contestants[3]
	for i, w := range harnesstest.Samples() {
		for _, c := range []contestant.Contestant{backends[i%len(backends)], standard} {
			if c.TakesPart(w.Kind) {
				t.Run(w.Name+"/"+c.Name, func(t *testing.T) {
					t.Parallel()
					assert.NoError(t, harnesstest.Work(t, testSuite(), w, c.Name, 10*time.Second))
				})
			}
		}
	}
}

func TestARowWithNoThroughputIsNoticed(t *testing.T) {
	t.Parallel()
	err := harnesstest.Work(t, testSuite(), workload.Workload{Name: "echo-64"}, "mute", 10*time.Millisecond)
	assert.ErrorContains(t, err, "mute has 0 for per_second")
}

func TestLargeMessagesSurviveShortWrites(t *testing.T) {
	row := measure(t, "-conns", "2", "-size", "8000000", "-only", "epoll,net").Rows[0]
	assert.Len(t, row.Results, 2)
}

func TestWrongRepliesFailTheRun(t *testing.T) {
	for _, name := range []string{"flips", "doubles", "stale"} {
		t.Run(name, func(t *testing.T) {
			_, err := command(t, "-only", name, "-conns", "1", "-duration", "1m")
			assert.ErrorContains(t, err, wire.ErrWrongByte.Error())
		})
	}
}

// The server answers at most 100 of each second's 10,000 requests, so half of them
// wait for about half of the turn, though none is in flight for long.
func TestFixedRateCountsLatencyFromTheSchedule(t *testing.T) {
	row := measure(t, "-only", "stalls", "-conns", "1", "-rate", "10000", "-duration", "300ms").Rows[0]
	assert.Greater(t, row.Results[0].Median(metric.P50), 100e3)
}

func TestSoak(t *testing.T) {
	for _, kind := range looptest.Kinds() {
		t.Run(kind.String(), func(t *testing.T) {
			looptest.Require(t, kind)
			t.Parallel()
			out, err := command(t, "-soak", "700ms", "-conns", "40", "-rate", "1000", "-only", kind.String())
			require.NoError(t, err)
			assert.Contains(t, out, "passed")
		})
	}
}

func TestSoakFailsOnAWrongByte(t *testing.T) {
	_, err := command(t, "-soak", "1m", "-conns", "1", "-only", "flips")
	assert.ErrorContains(t, err, wire.ErrWrongByte.Error())
}

func TestProfileIsWritten(t *testing.T) {
	dir := t.TempDir()
	measure(t, "-only", "epoll", "-cpuprofile", dir)
	profile, err := os.ReadFile(filepath.Join(dir, "echo-64-epoll.pprof"))
	require.NoError(t, err)
	assert.NotEmpty(t, profile)
}

func TestBadUsage(t *testing.T) {
	for _, args := range [][]string{
		{"-backend", "kqueue"}, {"-backend", "auto"}, {"-workload", "nothing"}, {"-only", "nobody"}, {"-conns", "-1"},
		{"-repeats", "0"}, {"-size", "99999999999"}, {"-workload", "churn", "-rate", "5"}, {"-json", "-markdown"}, {"extra"},
		{"-workload", ","}, {"-workload", "udp-burst-send", "-depth", "100"},
	} {
		_, err := command(t, args...)
		require.ErrorAs(t, err, new(harness.UsageError), args)
	}
	out, err := command(t, "-h")
	require.ErrorIs(t, err, flag.ErrHelp)
	assert.Contains(t, out, "-workload")
}
