//go:build linux

// Peers measures fairloop beside gnet, netpoll, nbio, Netty, gws, gorilla, coder, Bun,
// HAProxy, Redis and the standard library.
//
// It is a module of its own, so that users of fairloop never
// download those. Run it from its directory with "go run .".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/bench/internal/client"
	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/harness"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

var backends = []backend.Kind{backend.Uring, backend.Epoll, backend.Portable}

func suite() harness.Suite {
	var ours []contestant.Contestant
	for _, kind := range backends {
		ours = append(ours, withLibraries(withKV(contestant.Fairloop(kind)), listenOnLoops(kind)))
	}
	return harness.Suite{
		Name: "go run .",
		Contestants: append(ours, withLibraries(contestant.Net(), contestant.Listen),
			gnetContestant(), netpollContestant(), nbioContestant(), nettyContestant(),
			gwsContestant(), gorillaContestant(), coderContestant(), bunContestant(), haproxyContestant(), redisContestant()),
		Clients:   map[workload.Kind]client.Client{workload.KV: redisBenchmark, workload.GRPC: callGRPC},
		Prepare:   prepare,
		Workloads: "*",
		Duration:  350 * time.Millisecond,
		Repeats:   3,
	}
}

func prepare(ctx context.Context, name string, kind workload.Kind, dir string) error {
	switch {
	case name == "netty":
		return compileNetty(ctx, dir)
	case name == "bun":
		return prepareBun(dir)
	case name == "haproxy":
		return need("it needs haproxy on the PATH", "haproxy")
	case kind == workload.KV:
		return prepareKV(ctx, name, dir)
	default:
		return nil
	}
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
