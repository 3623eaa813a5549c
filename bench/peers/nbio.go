//go:build linux

package main

import (
	"github.com/lesismal/nbio"
	"github.com/lesismal/nbio/logging"

	"github.com/fairloop/fairloop/bench"
)

func nbioContestant() bench.Contestant {
	return bench.Contestant{Name: "nbio", Kinds: bench.Serving(startNbio,
		bench.Echo, bench.UnixEcho, bench.UDPEcho, bench.Churn, bench.Idle, bench.Memory, bench.Stream, bench.Framed, bench.Workers, bench.Broadcast)}
}

func startNbio(job bench.Job) (bench.Subject, error) {
	logging.SetLevel(logging.LevelNone)
	network, address := job.ListenAddr()
	engine := nbio.NewEngine(nbio.Config{
		Network: network, Addrs: []string{address}, NPoller: job.Loops,
		ReadBufferSize: max(job.BufferSize(), nbio.DefaultReadBufferSize),
	})
	write := func(c *nbio.Conn, p []byte) { _, _ = c.Write(p) }
	service := bench.NewService(job.Params, write, write)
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
		return bench.Subject{}, err
	}
	return bench.Subject{Endpoint: bench.Endpoint{Addr: network + "://" + engine.Addrs[0]}}, nil
}
