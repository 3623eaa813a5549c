// Package client loads a server, checks its replies and times them.
package client

import (
	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/system"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// A Client loads the job's server for the job's duration, in a process of its own
// that then ends. It calls begun once it starts to measure.
type Client func(job workload.Job, begun func()) (metric.Sample, error)

// For returns the client that drives a workload.
func For(p workload.Params) Client {
	switch {
	case p.Memory:
		return measureMemory
	case p.Kind == workload.Idle:
		return measureIdle
	case p.Kind == workload.Soak:
		return soakClient
	case p.Segmented():
		return echoBursts
	case !system.CanPin:
		return repeatExchanges
	default:
		return generateLoad
	}
}

func generateLoad(job workload.Job, begun func()) (metric.Sample, error) {
	g, err := newGenerator(job)
	if err != nil {
		return nil, err
	}
	sessions, err := openAll(job)
	if err != nil {
		return nil, err
	}
	for _, s := range sessions {
		if err := g.adopt(s); err != nil {
			return nil, err
		}
	}
	if err := g.warmUp(job.WarmUp); err != nil {
		return nil, err
	}
	begun()
	return g.measure(job.Duration, job.Server.PID)
}
