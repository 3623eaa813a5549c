//go:build linux

// Peers measures fairloop beside gnet, netpoll, nbio, Netty, Redis and the
// standard library. It is a module of its own, so that users of fairloop never
// download those. Run it from its directory with "go run .".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/bench/internal/client"
	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/harness"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

func suite() harness.Suite {
	return harness.Suite{
		Name: "go run .",
		Contestants: []contestant.Contestant{
			withKV(contestant.Fairloop(backend.Uring)), withKV(contestant.Fairloop(backend.Epoll)),
			contestant.Net(), gnetContestant(), netpollContestant(), nbioContestant(), nettyContestant(), redisContestant(),
		},
		Clients:   map[workload.Kind]client.Client{workload.KV: redisBenchmark},
		Prepare:   prepare,
		Workloads: "*",
		Duration:  350 * time.Millisecond,
		Repeats:   3,
	}
}

func prepare(ctx context.Context, contestant string, kind workload.Kind, dir string) error {
	switch {
	case contestant == "netty":
		return compileNetty(ctx, dir)
	case kind == workload.KV:
		return prepareKV(ctx, contestant, dir)
	default:
		return nil
	}
}

// output runs a program to its end.
func output(ctx context.Context, program string, args ...string) (string, error) {
	text, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, strings.TrimSpace(string(text)))
	}
	return string(text), nil
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := suite().Main(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return
	}
	fmt.Fprintln(os.Stderr, "peers:", err)
	if errors.As(err, new(harness.UsageError)) {
		os.Exit(2)
	}
	os.Exit(1)
}
