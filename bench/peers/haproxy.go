//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// haproxyConfig has HAProxy splice a stream once it finds that worthwhile.
const haproxyConfig = `global
  nbthread %d
  maxconn %d
defaults
  mode tcp
  option splice-auto
  timeout connect 1m
  timeout client 1h
  timeout server 1h
listen relay
  bind 127.0.0.1:%s
  server upstream %s
`

func haproxyContestant() contestant.Contestant {
	start := func(job workload.Job) (contestant.Subject, error) {
		return startProgram(func(port string) *exec.Cmd {
			// Closed connections of the last turn may still count.
			config := fmt.Sprintf(haproxyConfig, job.Loops, 2*job.Conns+100, port, strings.TrimPrefix(job.Upstream, "tcp://"))
			path := filepath.Join(job.Dir, "haproxy.cfg")
			contestant.Must(os.WriteFile(path, []byte(config), 0o600))
			return exec.Command("haproxy", "-db", "-f", path)
		})
	}
	return contestant.Contestant{Name: "haproxy", Kinds: contestant.Serving(start, workload.Proxy), Version: func(ctx context.Context) string {
		return "HAProxy " + version(ctx, "haproxy", "-v") + " with splice-auto"
	}}
}
