//go:build linux

package main

import (
	"context"
	"encoding/csv"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/system"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

const kvPackage = "github.com/fairloop/fairloop/examples/kv"

func withKV(c contestant.Contestant) contestant.Contestant {
	c.Kinds[workload.KV] = func(job workload.Job) (contestant.Subject, error) {
		return startProgram(func(port string) *exec.Cmd {
			return exec.Command(filepath.Join(job.Dir, "kv"), "-backend", c.Name, "-addr", "tcp://127.0.0.1:"+port)
		})
	}
	return c
}

func redisContestant() contestant.Contestant {
	return contestant.Contestant{Name: "redis", Kinds: contestant.Serving(func(job workload.Job) (contestant.Subject, error) {
		return startProgram(func(port string) *exec.Cmd {
			return exec.Command("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--appendonly", "no", "--dir", job.Dir)
		})
	}, workload.KV), Version: func(ctx context.Context) string { return "Redis " + version(ctx, "redis-server", "--version") }}
}

func prepareKV(ctx context.Context, name, dir string) error {
	if err := need("only of the kv workloads, which need redis-server and redis-benchmark", "redis-server", "redis-benchmark"); err != nil {
		return err
	}
	program := filepath.Join(dir, "kv")
	if _, err := os.Stat(program); err == nil || name == "redis" {
		return nil
	}
	_, err := output(ctx, "go", "build", "-o", program, kvPackage)
	return err
}

// redisBenchmark runs SET and then GET. The program counts requests, not time, so
// a first short run finds how many fill the turn.
func redisBenchmark(job workload.Job, begun func()) (metric.Sample, error) {
	first, err := setAndGet(job, 100*job.Conns*job.Depth)
	if err != nil {
		return nil, err
	}
	begun()
	return setAndGet(job, max(int(first[metric.PerSecond]*job.Duration.Seconds()/2), job.Conns*job.Depth))
}

func setAndGet(job workload.Job, each int) (metric.Sample, error) {
	host, port, err := net.SplitHostPort(strings.TrimPrefix(job.Server.Addr, "tcp://"))
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("redis-benchmark", "-h", host, "-p", port, "-t", "set,get", "-r", "10000", "--csv",
		"-n", strconv.Itoa(each), "-c", strconv.Itoa(job.Conns), "-P", strconv.Itoa(job.Depth), "-d", strconv.Itoa(job.Size))
	var table strings.Builder
	cmd.Stdout, cmd.Stderr = &table, os.Stderr
	start, cpu := time.Now(), system.CPUTime(job.Server.PID)
	if err := system.Spawn(cmd); err != nil {
		return nil, err
	}
	if err := cmd.Wait(); err != nil {
		return nil, fmt.Errorf("redis-benchmark: %w", err)
	}
	elapsed, cpu := time.Since(start), system.CPUTime(job.Server.PID)-cpu
	lines, err := csv.NewReader(strings.NewReader(table.String())).ReadAll()
	if err != nil || len(lines) != 3 {
		return nil, fmt.Errorf("redis-benchmark printed %q", &table)
	}
	sample := metric.Sample{metric.ClientBusy: metric.Percent(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(), elapsed)}
	// The tests' own rates leave out the program's start.
	var seconds float64
	for _, line := range lines[1:] {
		for i, heading := range lines[0] {
			switch value, _ := strconv.ParseFloat(line[i], 64); heading {
			case "rps":
				seconds += float64(each) / value
			case "p50_latency_ms":
				sample[metric.P50] += value * 1e3 / 2
			case "p99_latency_ms":
				sample[metric.P99] += value * 1e3 / 2
			}
		}
	}
	sample.AddRate(2*each, max(time.Duration(seconds*float64(time.Second)), time.Millisecond), cpu)
	return sample, nil
}
