//go:build linux

package main

import (
	"context"
	"io"

	"github.com/cloudwego/netpoll"

	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

func netpollContestant() contestant.Contestant {
	return contestant.Contestant{Name: "netpoll", Kinds: contestant.Serving(startNetpoll,
		workload.Echo, workload.UnixEcho, workload.Churn, workload.Idle, workload.Stream, workload.Framed, workload.Workers, workload.Broadcast)}
}

func startNetpoll(job workload.Job) (contestant.Subject, error) {
	if err := netpoll.Configure(netpoll.Config{PollerNum: job.Loops, BufferSize: job.BufferSize(), LoggerOutput: io.Discard}); err != nil {
		return contestant.Subject{}, err
	}
	listener, err := netpoll.CreateListener(job.ListenAddr())
	if err != nil {
		return contestant.Subject{}, err
	}
	service := contestant.NewService(job, netpollWrite, netpollWrite)
	events, err := netpoll.NewEventLoop(func(_ context.Context, c netpoll.Connection) error {
		// A handler has its own goroutine, and waits in Peek for the rest of a message.
		reader := c.Reader()
		for need := 1; ; {
			input, err := reader.Peek(max(need, reader.Len()))
			if err != nil {
				return err
			}
			if consumed := service(c, input); consumed > 0 {
				_ = reader.Skip(consumed) // they are there
				return reader.Release()
			}
			need = len(input) + 1
		}
	})
	if err != nil {
		return contestant.Subject{}, err
	}
	go func() { contestant.Must(events.Serve(listener)) }()
	return contestant.ListeningAt(listener.Addr()), nil
}

// netpollWrite does not copy a large p, and has sent it when it returns.
func netpollWrite(c netpoll.Connection, p []byte) {
	if !c.IsActive() {
		return
	}
	writer := c.Writer()
	if _, err := writer.WriteBinary(p); err != nil || writer.Flush() != nil {
		_ = c.Close()
	}
}
