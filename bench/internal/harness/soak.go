package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/fairloop/fairloop/bench/internal/client"
	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/system"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

const (
	soakReadings = 12
	// settleTime is how long a server has to close its connections after a soak.
	settleTime = time.Minute
	// shortestJudged is the least soak whose memory is judged. In a shorter one the growth
	// of starting up looks like a leak.
	shortestJudged = 30 * time.Second
)

func (h *harness) soakAll(ctx context.Context, p workload.Params, contestants []contestant.Contestant, out io.Writer) error {
	var failures []error
	for _, c := range contestants {
		say(out, "%s: %s connections for %v\n", c.Name, metric.FormatCount(p.Conns), h.soakFor)
		if err := h.soakOne(ctx, c, workload.Job{Params: p, Duration: h.soakFor}, out); err != nil {
			failures = append(failures, fmt.Errorf("the soak of %s failed: %w", c.Name, err))
		} else {
			say(out, "  passed\n")
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return errors.Join(failures...)
}

func (h *harness) soakOne(ctx context.Context, c contestant.Contestant, job workload.Job, out io.Writer) (err error) {
	server, err := h.start(ctx, c, job, h.serverCPUs(job.Params))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.stop()) }()
	before, err := system.Descriptors(server.PID)
	if err != nil {
		return err
	}
	job.Server = server.Endpoint
	load, err := h.start(ctx, contestant.Contestant{}, job, h.clientCPUs(job.Params))
	if err != nil {
		return err
	}
	var totals metric.Sample
	ended := make(chan error, 1)
	go func() { ended <- errors.Join(load.read(&totals, job.Duration), load.stop()) }()
	resident, err := watchSoak(server.PID, job.Duration, ended, out)
	if err != nil {
		return err
	}
	after, err := system.Descriptors(server.PID)
	for end := metric.Clock() + settleTime; err == nil && after > before && metric.Clock() < end; after, err = system.Descriptors(server.PID) {
		time.Sleep(10 * time.Millisecond)
	}
	if err != nil {
		return err
	}
	say(out, "  %.0f sessions, %.0f under TLS, %.0f reset, %.0f with slow readers\n  %.0f broadcasts received, %.0f MiB checked\n  descriptors: %d at the start, %d at the end\n",
		totals[client.SoakSessions], totals[client.SoakSecure], totals[client.SoakResets], totals[client.SoakSlow],
		totals[client.SoakBroadcasts], totals[client.SoakBytes]/metric.MiB, before, after)
	if job.Duration < shortestJudged {
		say(out, "  memory is judged only in a soak of %v or more\n", shortestJudged)
		resident = nil
	}
	return judgeSoak(before, after, resident)
}

// watchSoak reads the server's resident memory until the client has ended.
func watchSoak(pid int, d time.Duration, ended <-chan error, out io.Writer) (resident []int, err error) {
	start, ticks := metric.Clock(), time.NewTicker(max(d/soakReadings, time.Millisecond))
	defer ticks.Stop()
	for {
		select {
		case err := <-ended:
			return resident, err
		case <-ticks.C:
			// If the server is gone, the client is about to say so.
			size, sizeErr := system.ResidentBytes(pid)
			open, openErr := system.Descriptors(pid)
			if sizeErr == nil && openErr == nil {
				resident = append(resident, size)
				say(out, "  %8v %7.1f MiB resident %6d descriptors\n", (metric.Clock() - start).Round(100*time.Millisecond), float64(size)/metric.MiB, open)
			}
		}
	}
}

// judgeSoak takes memory to be leaking if even its low point in the last third is
// well above its high point in the first. The margin is for the collector's swings.
func judgeSoak(before, after int, resident []int) error {
	if after > before {
		return fmt.Errorf("%d descriptors leaked", after-before)
	}
	if third := len(resident) / 3; third > 0 {
		early, late := slices.Max(resident[:third]), slices.Min(resident[len(resident)-third:])
		if late > early+early/4+32*metric.MiB {
			return fmt.Errorf("resident memory grew from %d to %d MiB", early/metric.MiB, late/metric.MiB)
		}
	}
	return nil
}
