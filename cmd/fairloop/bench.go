package main

import (
	"context"
	"errors"
	"io"

	"github.com/fairloop/fairloop/bench"
)

// runBench compares the backends with the standard library.
func runBench(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	err := bench.Run(ctx, args, stdout, stderr)
	if errors.As(err, new(bench.UsageError)) {
		return usageError{err}
	}
	return err
}
