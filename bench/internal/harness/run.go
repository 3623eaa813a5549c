package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/report"
	"github.com/fairloop/fairloop/bench/internal/system"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// An entrant is a contestant in one workload. Its process serves every turn, so
// that it warms up once, and is suspended between them, so that its tasks,
// collector and compiler take nothing from the others.
type entrant struct {
	contestant.Contestant
	kind    workload.Kind // the workload's, or its baseline's
	process *process
	result  report.Result
}

// say reports progress, which is not worth ending a run for.
func say(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

// runAll goes on after a failure, which the report then shows.
func (h *harness) runAll(ctx context.Context, workloads []workload.Workload, contestants []contestant.Contestant) ([]report.Row, error) {
	var rows []report.Row
	for i, w := range workloads {
		entrants := h.entrants(w, contestants)
		if len(entrants) == 0 {
			say(h.progress, "[%d/%d] %s: no contestant takes part\n", i+1, len(workloads), w.Name)
			continue
		}
		say(h.progress, "[%d/%d] %s ", i+1, len(workloads), w.Name)
		row, err := h.runWorkload(ctx, w, entrants)
		say(h.progress, " %s\n", row.Summary())
		if err != nil {
			return rows, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (h *harness) runWorkload(ctx context.Context, w workload.Workload, entrants []*entrant) (row report.Row, err error) {
	job := workload.Job{Params: w.Params, Duration: h.duration, WarmUp: min(h.duration/4, time.Second)}
	if !h.durationSet {
		job.Duration = max(h.duration, w.MinTurn)
	}
	job.SharedCore = w.AllCores && w.Cores >= len(h.cpus) || w.Kind.HasUpstream() || w.Downloads > 0
	if w.Kind.HasUpstream() {
		echo := workload.Params{Kind: workload.Echo, Conns: w.Conns, Size: w.Size}.WithDefaults()
		server, startErr := h.start(ctx, upstream, workload.Job{Params: echo}, h.clientCPUs(w.Params))
		if startErr != nil {
			return row, startErr
		}
		defer func() { err = errors.Join(err, server.stop()) }()
		job.Upstream = server.Addr
	}
	repeats := h.repeats
	if w.Memory { // which takes long, and varies only when a collection comes late
		repeats = min(repeats, 3)
	}
	for round := range repeats {
		for i := range entrants {
			// Rotating the order spreads any drift of the machine evenly.
			if e := entrants[(i+round)%len(entrants)]; e.result.Error == "" && ctx.Err() == nil {
				if h.profileDir != "" {
					job.Profile = filepath.Join(h.profileDir, w.Name+"-"+e.result.Contestant+".pprof")
				}
				job.Kind = e.kind
				e.result.Fail(h.takeTurn(ctx, e, job))
				say(h.progress, ".")
			}
		}
	}
	row.Workload, row.Turn, row.Repeats = w, job.Duration, repeats
	for _, e := range entrants {
		e.result.Fail(e.process.stop())
		row.Results = append(row.Results, e.result)
	}
	return row, ctx.Err()
}

func (h *harness) takeTurn(ctx context.Context, e *entrant, job workload.Job) (err error) {
	if e.process == nil {
		if e.process, err = h.start(ctx, e.Contestant, job, h.serverCPUs(job.Params)); err != nil {
			return err
		}
		if e.WarmUp > 0 && !job.SingleUse() {
			warmUp := job
			warmUp.Duration = e.WarmUp
			_, err = h.sample(ctx, e.process, warmUp)
		}
	} else {
		err = system.Resume(e.process.cmd.Process)
	}
	var sample metric.Sample
	if err == nil {
		sample, err = h.sample(ctx, e.process, job)
	}
	if err == nil {
		e.result.Samples = append(e.result.Samples, sample)
		if !job.SingleUse() && system.CanPin {
			return system.Suspend(e.process.cmd.Process)
		}
	}
	err = errors.Join(err, e.process.stop())
	e.process = nil
	return err
}

func (h *harness) sample(ctx context.Context, subject *process, job workload.Job) (sample metric.Sample, err error) {
	if subject.Addr == "" {
		err = gather([]*process{subject}, job.Duration, &sample)
	} else {
		sample, err = h.load(ctx, subject, job)
	}
	if err != nil {
		return nil, err
	}
	resident, err := system.ResidentBytes(subject.PID)
	sample[metric.Resident] = float64(resident) / metric.MiB
	return sample, err
}

// load runs a client against a server, and gathers the figures of all who have some.
func (h *harness) load(ctx context.Context, server *process, job workload.Job) (sample metric.Sample, err error) {
	job.Server, job.Profile = server.Endpoint, ""
	cpus, measuring := h.clientCPUs(job.Params), []*process{server}
	if job.Downloads > 0 {
		downloads, startErr := h.start(ctx, downloader, job, cpus)
		if startErr != nil {
			return nil, startErr
		}
		defer func() { err = errors.Join(err, downloads.stop()) }()
		measuring = append(measuring, downloads)
		// Each request of the client would earn tasks time of its own, and so hide whether the
		// downloads do. A burst of timers comes only once, so there both are measured together.
		if job.Kind != workload.TimerBurst {
			time.Sleep(job.WarmUp)
			if err := gather(measuring, job.Duration*3/4, &sample); err != nil {
				return nil, err
			}
			measuring = nil
		}
	}
	client, err := h.start(ctx, contestant.Contestant{}, job, cpus)
	if err != nil {
		return nil, err
	}
	// The others start a little later, and must end while there is load.
	err = errors.Join(gather(measuring, job.Duration*3/4, &sample), client.read(&sample, job.Duration), client.stop())
	return sample, err
}

// gather has those processes that take figures of their own do so together, for d.
func gather(processes []*process, d time.Duration, sample *metric.Sample) (err error) {
	processes = slices.DeleteFunc(slices.Clone(processes), func(p *process) bool { return !p.Measures })
	for _, p := range processes {
		_, _ = fmt.Fprintln(p.stdin, d.Nanoseconds()) // if the child is gone, read says why
	}
	for _, p := range processes {
		err = errors.Join(err, p.read(sample, d))
	}
	return err
}
