//go:build linux

package main

import (
	"context"
	"io"

	"github.com/cloudwego/netpoll"

	"github.com/fairloop/fairloop/bench"
)

func netpollContestant() bench.Contestant {
	return bench.Contestant{Name: "netpoll", Kinds: bench.Serving(startNetpoll,
		bench.Echo, bench.UnixEcho, bench.Churn, bench.Idle, bench.Memory, bench.Stream, bench.Framed, bench.Workers, bench.Broadcast)}
}

func startNetpoll(job bench.Job) (bench.Subject, error) {
	if err := netpoll.Configure(netpoll.Config{PollerNum: job.Loops, BufferSize: job.BufferSize(), LoggerOutput: io.Discard}); err != nil {
		return bench.Subject{}, err
	}
	listener, err := netpoll.CreateListener(job.ListenAddr())
	if err != nil {
		return bench.Subject{}, err
	}
	service := bench.NewService(job.Params, netpollWrite, netpollWrite)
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
		return bench.Subject{}, err
	}
	go func() { bench.Must(events.Serve(listener)) }()
	return bench.ListeningAt(listener.Addr()), nil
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
