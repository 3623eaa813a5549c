//go:build linux

package main

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/fairloop/fairloop/bench"
)

const kvPackage = "github.com/fairloop/fairloop/examples/kv"

func withKV(c bench.Contestant) bench.Contestant {
	c.Kinds[bench.KV] = func(job bench.Job) (bench.Subject, error) {
		return startProgram(func(port string) *exec.Cmd {
			return exec.Command(filepath.Join(job.Dir, "kv"), "-backend", c.Name, "-addr", "tcp://127.0.0.1:"+port)
		})
	}
	return c
}

func redisContestant() bench.Contestant {
	return bench.Contestant{Name: "redis", Kinds: bench.Serving(func(job bench.Job) (bench.Subject, error) {
		return startProgram(func(port string) *exec.Cmd {
			return exec.Command("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--appendonly", "no", "--dir", job.Dir)
		})
	}, bench.KV)}
}

func prepareKV(ctx context.Context, contestant, dir string) error {
	_, noClient := exec.LookPath("redis-benchmark")
	if _, noServer := exec.LookPath("redis-server"); noClient != nil || noServer != nil {
		return errors.New("only of the kv workloads, which need redis-server and redis-benchmark")
	}
	if contestant == "redis" {
		return nil
	}
	_, err := output(ctx, "go", "build", "-o", filepath.Join(dir, "kv"), kvPackage)
	return err
}

// startProgram picks the port itself, since to Redis port zero means no TCP.
func startProgram(command func(port string) *exec.Cmd) (bench.Subject, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return bench.Subject{}, err
	}
	cmd := command(strconv.Itoa(free.Addr().(*net.TCPAddr).Port))
	cmd.Stderr = os.Stderr
	if err := errors.Join(free.Close(), bench.Spawn(cmd)); err != nil {
		return bench.Subject{}, err
	}
	subject := bench.ListeningAt(free.Addr())
	subject.PID = cmd.Process.Pid
	for range 1000 {
		var conn net.Conn
		if conn, err = net.Dial("tcp", free.Addr().String()); err == nil {
			return subject, conn.Close()
		}
		time.Sleep(10 * time.Millisecond)
	}
	return subject, err
}

// redisBenchmark runs SET and then GET. The program counts requests, not time, so
// a first short run finds how many fill the turn.
func redisBenchmark(job bench.Job, begun func()) (bench.Sample, error) {
	first, err := setAndGet(job, 100*job.Conns*job.Depth)
	if err != nil {
		return nil, err
	}
	begun()
	return setAndGet(job, max(int(first[bench.PerSecond]*job.Duration.Seconds()/2), job.Conns*job.Depth))
}

func setAndGet(job bench.Job, each int) (bench.Sample, error) {
	host, port, err := net.SplitHostPort(strings.TrimPrefix(job.Server.Addr, "tcp://"))
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("redis-benchmark", "-h", host, "-p", port, "-t", "set,get", "-r", "10000", "--csv",
		"-n", strconv.Itoa(each), "-c", strconv.Itoa(job.Conns), "-P", strconv.Itoa(job.Depth), "-d", strconv.Itoa(job.Size))
	var table strings.Builder
	cmd.Stdout, cmd.Stderr = &table, os.Stderr
	start, cpu := time.Now(), bench.CPUTime(job.Server.PID)
	if err := bench.Spawn(cmd); err != nil {
		return nil, err
	}
	if err := cmd.Wait(); err != nil {
		return nil, fmt.Errorf("redis-benchmark: %w", err)
	}
	elapsed, cpu := time.Since(start), bench.CPUTime(job.Server.PID)-cpu
	lines, err := csv.NewReader(strings.NewReader(table.String())).ReadAll()
	if err != nil || len(lines) != 3 {
		return nil, fmt.Errorf("redis-benchmark printed %q", &table)
	}
	sample := bench.Sample{bench.ClientBusy: 100 * float64(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()) / float64(elapsed)}
	// The tests' own rates leave out the program's start.
	var seconds float64
	for _, line := range lines[1:] {
		for i, heading := range lines[0] {
			switch value, _ := strconv.ParseFloat(line[i], 64); heading {
			case "rps":
				seconds += float64(each) / value
			case "p50_latency_ms":
				sample[bench.P50] += value * 1e3 / 2
			case "p99_latency_ms":
				sample[bench.P99] += value * 1e3 / 2
			}
		}
	}
	sample.AddRate(2*each, max(time.Duration(seconds*float64(time.Second)), time.Millisecond), cpu)
	return sample, nil
}
