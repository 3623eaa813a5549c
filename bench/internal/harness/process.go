package harness

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/system"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// grace is how late a child may be with an answer before it is killed.
const grace = time.Minute

// A harness starts children on the right cores.
type harness struct {
	Suite
	options
	executable string
	cpus       []int
	progress   io.Writer
}

// A process is a running child.
type process struct {
	workload.Endpoint
	name   string
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *json.Decoder
	stderr bytes.Buffer
}

// clientCPUs are those of everything but the contestant. That is the last core, unless
// the server has been given all, as a program that shares its machine has.
func (h *harness) clientCPUs(p workload.Params) []int {
	if p.AllCores && p.Cores >= len(h.cpus) {
		return h.cpus
	}
	return h.cpus[len(h.cpus)-1:]
}

func (h *harness) serverCPUs(p workload.Params) []int {
	n := cmp.Or(p.Cores, min(p.Procs, len(h.cpus)-1))
	return h.cpus[:min(max(n, 1), len(h.cpus))]
}

// start runs a contestant, or with the zero one a client, until it is ready.
func (h *harness) start(ctx context.Context, c contestant.Contestant, job workload.Job, cpus []int) (*process, error) {
	job.Contestant, job.Dir = c.Name, h.Dir
	encoded, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	args := slices.Concat([]string{h.executable}, h.ChildArgs, []string{childArg, string(encoded)})
	if c.Command != nil {
		args = c.Command(job)
	}
	p := &process{name: cmp.Or(c.Name, "client"), cmd: exec.CommandContext(ctx, args[0], args[1:]...)}
	procs := job.Procs
	if c.Name == "" || c.Name == downloader.Name {
		procs = 1
	}
	p.cmd.Env = append(os.Environ(), "GOMAXPROCS="+strconv.Itoa(procs))
	p.cmd.Stderr = &p.stderr
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.stdout = json.NewDecoder(stdout)
	if err := system.StartPinned(p.cmd, cpus); err != nil {
		return nil, err
	}
	if err := p.read(&p.Endpoint, job.WarmUp); err != nil {
		return nil, err
	}
	return p, nil
}

// watch kills the child after d, unless the timer is stopped.
func (p *process) watch(d time.Duration) *time.Timer {
	return time.AfterFunc(d, func() { _ = p.cmd.Process.Kill() })
}

// read takes the child's next answer, which is expected after d. On failure the
// child is gone.
func (p *process) read(answer any, d time.Duration) error {
	defer p.watch(d + grace).Stop()
	if err := p.stdout.Decode(answer); err != nil {
		return cmp.Or(p.stop(), fmt.Errorf("%s: %w", p.name, err))
	}
	return nil
}

// stop ends the child and, the first time, says why if it had failed.
func (p *process) stop() error {
	if p == nil || p.cmd.ProcessState != nil {
		return nil
	}
	defer p.watch(grace).Stop()
	_ = errors.Join(p.stdin.Close(), system.Resume(p.cmd.Process)) // it may be gone already
	if err := p.cmd.Wait(); err != nil {
		return fmt.Errorf("%s: %w: %.2000s", p.name, err, strings.TrimSpace(p.stderr.String()))
	}
	return nil
}
