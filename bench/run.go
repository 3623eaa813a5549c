package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"
)

// An entrant is a contestant in one workload. Its process serves every turn, so
// that it warms up once, and is suspended between them, so that its tasks,
// collector and compiler take nothing from the others.
type entrant struct {
	Contestant
	process *process
	result  Result
}

// say reports progress, which is not worth ending a run for.
func say(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

// runAll goes on after a failure, which the report then shows.
func (h *harness) runAll(ctx context.Context, workloads []Workload, contestants []Contestant) ([]Row, error) {
	var rows []Row
	for i, w := range workloads {
		var entrants []*entrant
		for _, c := range contestants {
			if c.takesPart(w.Kind) && (c.Ours || h.only != "" || w.peers == nil || slices.Contains(w.peers, c.Name)) {
				entrants = append(entrants, &entrant{Contestant: c, result: Result{Contestant: c.Name, Ours: c.Ours}})
			}
		}
		if len(entrants) == 0 {
			say(h.progress, "[%d/%d] %s: no contestant takes part\n", i+1, len(workloads), w.Name)
			continue
		}
		say(h.progress, "[%d/%d] %s ", i+1, len(workloads), w.Name)
		row, err := h.runWorkload(ctx, w, entrants)
		say(h.progress, "%s\n", row.summary())
		if err != nil {
			return rows, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (h *harness) runWorkload(ctx context.Context, w Workload, entrants []*entrant) (row Row, err error) {
	job := Job{Params: w.Params, Duration: max(h.duration, w.minTurn), WarmUp: min(h.duration/4, time.Second)}
	if w.Kind == Dial {
		target := Job{Params: Params{Kind: Echo}.withDefaults()}
		server, startErr := h.start(ctx, Contestant{Name: "epoll"}, target, h.clientCPU())
		if startErr != nil {
			return row, startErr
		}
		defer func() { err = errors.Join(err, server.stop()) }()
		job.Server = server.Endpoint
	}
	for round := range h.repeats {
		for i := range entrants {
			// Rotating the order spreads any drift of the machine evenly.
			if e := entrants[(i+round)%len(entrants)]; e.result.Error == "" && ctx.Err() == nil {
				if h.profileDir != "" {
					job.Profile = filepath.Join(h.profileDir, w.Name+"-"+e.Name+".pprof")
				}
				e.result.fail(h.takeTurn(ctx, e, job))
				say(h.progress, ".")
			}
		}
	}
	row.Workload = w
	for _, e := range entrants {
		e.result.fail(e.process.stop())
		row.Results = append(row.Results, e.result)
	}
	return row, ctx.Err()
}

func (h *harness) takeTurn(ctx context.Context, e *entrant, job Job) (err error) {
	if e.process == nil {
		if e.process, err = h.start(ctx, e.Contestant, job, h.serverCPUs(job.Params)); err != nil {
			return err
		}
		if e.WarmUp > 0 && job.Kind != Memory {
			warmUp := job
			warmUp.Duration = e.WarmUp
			_, err = h.sample(ctx, e.process, warmUp)
		}
	} else {
		err = resume(e.process.cmd.Process)
	}
	var sample Sample
	if err == nil {
		sample, err = h.sample(ctx, e.process, job)
	}
	if err == nil {
		e.result.Samples = append(e.result.Samples, sample)
		// A process that has held the connections once has the memory for them.
		if job.Kind != Memory {
			return suspend(e.process.cmd.Process)
		}
	}
	err = errors.Join(err, e.process.stop())
	e.process = nil
	return err
}

func (h *harness) sample(ctx context.Context, subject *process, job Job) (sample Sample, err error) {
	if subject.Addr == "" {
		err = subject.measure(job.Duration, &sample)
	} else {
		sample, err = h.load(ctx, subject, job)
	}
	if err != nil {
		return nil, err
	}
	resident, err := residentBytes(subject.PID)
	sample[Resident] = float64(resident) / mib
	return sample, err
}

func (h *harness) load(ctx context.Context, server *process, job Job) (sample Sample, err error) {
	job.Server = server.Endpoint
	client, err := h.start(ctx, Contestant{}, job, h.clientCPU())
	if err != nil {
		return nil, err
	}
	if server.Measures {
		// The server starts a little later, and must end while it still has load.
		err = server.measure(job.Duration*3/4, &sample)
	}
	err = errors.Join(err, client.read(&sample, job.Duration), client.stop())
	return sample, err
}
