//go:build linux

package main

import (
	"maps"
	"slices"

	"github.com/lesismal/nbio"
	"github.com/lesismal/nbio/logging"

	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

func nbioContestant() contestant.Contestant {
	kinds := contestant.Serving(startNbio,
		workload.Echo, workload.UnixEcho, workload.UDPEcho, workload.Churn, workload.Idle, workload.Stream, workload.Framed, workload.Workers, workload.Broadcast)
	maps.Copy(kinds, contestant.Serving(startNbioHTTP, append(slices.Clip(workload.WebSockets), workload.HTTP)...))
	return contestant.Contestant{Name: "nbio", Kinds: kinds}
}

func startNbio(job workload.Job) (contestant.Subject, error) {
	logging.SetLevel(logging.LevelNone)
	network, address := job.ListenAddr()
	engine := nbio.NewEngine(nbio.Config{
		Network: network, Addrs: []string{address}, NPoller: job.Loops,
		ReadBufferSize: max(job.BufferSize(), nbio.DefaultReadBufferSize),
	})
	write := func(c *nbio.Conn, p []byte) { _, _ = c.Write(p) }
	service := contestant.NewService(job, write, write)
	engine.OnOpen(func(c *nbio.Conn) {
		if network == "tcp" {
			_ = c.SetNoDelay(true) // fails only if the client has gone
		}
	})
	// nbio keeps no input, so the session holds what the service leaves.
	engine.OnData(func(c *nbio.Conn, input []byte) {
		kept, _ := c.Session().([]byte)
		if len(kept) > 0 {
			kept = append(kept, input...)
			input = kept
		}
		if rest := input[service(c, input):]; len(rest)+len(kept) > 0 {
			c.SetSession(append(kept[:0], rest...))
		}
	})
	if err := engine.Start(); err != nil {
		return contestant.Subject{}, err
	}
	return contestant.Subject{Endpoint: workload.Endpoint{Addr: network + "://" + engine.Addrs[0]}}, nil
}
