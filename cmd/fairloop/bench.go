package main

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/bench"
)

// runBench compares both backends with the standard library.
func runBench(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	suite := bench.Suite{
		Name:        "fairloop bench",
		ChildArgs:   []string{"bench"},
		Contestants: []bench.Contestant{bench.Fairloop(backend.Uring), bench.Fairloop(backend.Epoll), bench.Net()},
		Workloads:   "echo-64,echo-1000",
		Duration:    500 * time.Millisecond,
		Repeats:     5,
	}
	err := suite.Main(ctx, args, stdout, stderr)
	if errors.As(err, new(bench.UsageError)) {
		return usageError{err}
	}
	return err
}
