// Command fairloop runs an echo server, benchmarks the backends, and tells which
// backend this machine gets.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

const usage = `fairloop is an event loop for Go, on io_uring with an epoll fallback.

Usage: fairloop COMMAND [FLAGS]

  serve    run an echo server
  bench    compare io_uring, epoll and package net on this machine
  probe    show the kernel's features, and which backend "auto" picks
  version  show the version

"fairloop COMMAND -h" lists a command's flags.
`

// A usageError is a mistake in the command line, which exits with status 2.
type usageError struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run returns the exit status.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	err := dispatch(ctx, args, stdout, stderr)
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	fmt.Fprintln(stderr, "fairloop:", strings.ReplaceAll(err.Error(), "\n", "; "))
	if errors.As(err, new(usageError)) {
		return 2
	}
	return 1
}

func dispatch(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	if len(args) == 0 {
		return usageError{errors.New(`missing command: use serve, bench, probe or version, or "fairloop -h"`)}
	}
	switch args[0] {
	case "serve":
		return runServe(ctx, args[1:], stdout, stderr)
	case "bench":
		return runBench(ctx, args[1:], stdout, stderr)
	case "probe":
		return runProbe(ctx, args[1:], stdout)
	case "version", "-version", "--version":
		return runVersion(args[1:], stdout)
	case "help", "-h", "-help", "--help":
		fmt.Fprint(stdout, usage)
		return nil
	default:
		return usageError{fmt.Errorf("unknown command %q: use serve, bench, probe or version", args[0])}
	}
}

// parseFlags prints help when asked, and makes any mistake a one-line usageError.
func parseFlags(flags *flag.FlagSet, summary string, args []string, stdout io.Writer) error {
	flags.SetOutput(io.Discard)
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(stdout, "Usage: fairloop %s [FLAGS]\n\n%s\n\n", flags.Name(), summary)
		flags.SetOutput(stdout)
		flags.PrintDefaults()
		return err
	case err != nil:
		return usageError{err}
	case flags.NArg() > 0:
		return usageError{fmt.Errorf("%s takes only flags, not %q", flags.Name(), flags.Arg(0))}
	default:
		return nil
	}
}
