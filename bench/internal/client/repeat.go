package client

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/system"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// Repeat makes each call again and again on a goroutine of its own, and times them. It
// costs more than the generator, but needs nothing of the system.
func Repeat(job workload.Job, begun func(), calls []func() error) (metric.Sample, error) {
	var (
		mu        sync.Mutex
		done      int
		latencies = metric.NewLatencies()
		failed    = make(chan error, len(calls))
	)
	for _, call := range calls {
		go func() {
			for {
				start := metric.Clock()
				if err := call(); err != nil {
					failed <- err
					return
				}
				mu.Lock()
				done++
				latencies.Record(metric.Clock() - start)
				mu.Unlock()
			}
		}()
	}
	time.Sleep(job.WarmUp)
	begun()
	cpu, own := system.CPUTime(job.Server.PID), system.CPUTime(os.Getpid())
	mu.Lock()
	done = 0
	latencies.Reset()
	start := metric.Clock()
	mu.Unlock()
	select {
	case err := <-failed:
		return nil, err
	case <-time.After(job.Duration):
	}
	mu.Lock() // for good, since the process is about to end
	elapsed, sample := metric.Clock()-start, latencies.Sample()
	sample.AddRate(done*job.Depth, elapsed, system.CPUTime(job.Server.PID)-cpu)
	sample[metric.ClientBusy] = metric.Percent(system.CPUTime(os.Getpid())-own, elapsed)
	return sample, nil
}

// repeatExchanges stands in for the generator where that cannot run.
func repeatExchanges(job workload.Job, begun func()) (metric.Sample, error) {
	if k := job.Kind; job.Rate > 0 || k.Broadcasts() || k.Reconnects() || k.Beside() {
		return nil, fmt.Errorf("this workload's client needs Linux: %w", errors.ErrUnsupported)
	}
	sessions, err := openAll(job)
	if err != nil {
		return nil, err
	}
	script, calls := newScript(job.Params), make([]func() error, len(sessions))
	for i, s := range sessions {
		if err := s.raw.SetDeadline(time.Time{}); err != nil {
			return nil, err
		}
		turn := i
		calls[i] = func() error {
			turn++
			return s.exchange(script[turn%len(script)])
		}
	}
	return Repeat(job, begun, calls)
}
