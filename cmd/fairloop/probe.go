package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/uring"
)

func runProbe(ctx context.Context, args []string, stdout io.Writer) error {
	const summary = `Shows the system, its io_uring features, and which backend "auto" picks and why.`
	if err := parseFlags(flag.NewFlagSet("probe", flag.ContinueOnError), summary, args, stdout); err != nil {
		return err
	}
	l, err := loop.New(loop.Config{})
	if err != nil {
		return err
	}
	if runtime.GOOS != "linux" {
		fmt.Fprintf(stdout, "system    %s %s\n", runtime.GOOS, runtime.GOARCH)
		fmt.Fprintf(stdout, "auto      %v, because io_uring and epoll need Linux\n", l.Backend())
		return l.Shutdown(ctx)
	}
	release, err := os.ReadFile("/proc/sys/kernel/osrelease")
	if err != nil {
		release = []byte("(release unknown)")
	}
	fmt.Fprintf(stdout, "kernel    Linux %s %s\n", strings.TrimSpace(string(release)), runtime.GOARCH)
	if features, err := uring.Probe(); err == nil {
		fmt.Fprintln(stdout, "io_uring  available")
		for _, f := range features {
			fmt.Fprintf(stdout, "  %-14s %s\n", f.Name, describeFeature(f))
		}
	}
	if reason := l.FallbackReason(); reason != nil {
		fmt.Fprintf(stdout, "auto      %v, because %v\n", l.Backend(), reason)
	} else {
		fmt.Fprintf(stdout, "auto      %v, because a ring with every required feature was set up\n", l.Backend())
	}
	return l.Shutdown(ctx)
}

func describeFeature(f uring.Feature) string {
	switch {
	case f.Required:
		return "yes (required)"
	case f.Available:
		return "yes (optional)"
	default:
		return "no (optional)"
	}
}
