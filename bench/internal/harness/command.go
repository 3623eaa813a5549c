// Package harness is the benchmark's command. It gives contestants and clients a
// process each, and has the contestants take turns.
package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fairloop/fairloop/bench/internal/client"
	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/report"
	"github.com/fairloop/fairloop/bench/internal/system"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// A Suite is a benchmark command.
type Suite struct {
	// Name is the command as a user types it.
	Name string
	// ChildArgs are the arguments that lead this executable to Main.
	ChildArgs   []string
	Contestants []contestant.Contestant
	// Clients replace the load generator for some kinds.
	Clients map[workload.Kind]client.Client
	// Prepare, if set, is called before a contestant's first workload of a kind,
	// with the directory that jobs will have. An error leaves it out of that kind.
	Prepare func(ctx context.Context, contestant string, kind workload.Kind, dir string) error

	// Dir, if set, is the directory of the jobs. By default each run has a new one.
	Dir string
	// EveryBackend has the portable backend take part also where it has no target.
	EveryBackend bool

	// These are the defaults of the flags.
	Workloads string
	Duration  time.Duration
	Repeats   int
}

// Main runs the command. It returns [flag.ErrHelp] after -h, and a [UsageError]
// for bad arguments. It waits for the run to end, and is goroutine-safe.
func (s Suite) Main(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	if len(args) == 2 && args[0] == childArg {
		stdin, err := system.PollableStdin()
		if err != nil {
			return err
		}
		return s.runChild(args[1], stdin, stdout)
	}
	o, err := s.parse(args, stdout)
	if err != nil {
		return err
	}
	if o.list {
		return s.list(stdout)
	}
	var results report.Report
	if o.from != "" {
		results, err = report.Read(splitList(o.from)...)
	} else {
		results, err = s.run(ctx, o, stdout, stderr)
	}
	if len(results.Rows) == 0 {
		return err
	}
	if o.json {
		encoder := json.NewEncoder(stdout)
		encoder.SetIndent("", " ")
		err = errors.Join(err, encoder.Encode(results))
	} else {
		err = errors.Join(err, results.Write(stdout, o.markdown))
	}
	if o.svg != "" {
		err = errors.Join(err, results.Draw(o.svg))
	}
	return err
}

func (s Suite) run(ctx context.Context, o options, stdout, stderr io.Writer) (report.Report, error) {
	workloads, err := o.selectWorkloads()
	if err != nil {
		return report.Report{}, err
	}
	h := &harness{Suite: s, options: o, progress: stderr}
	if h.cpus, err = system.AllowedCPUs(); err != nil {
		return report.Report{}, err
	}
	if h.executable, err = os.Executable(); err != nil {
		return report.Report{}, err
	}
	if o.profileDir != "" {
		if err := os.MkdirAll(o.profileDir, 0o750); err != nil {
			return report.Report{}, err
		}
	}
	if h.Dir == "" {
		if h.Dir, err = os.MkdirTemp("", "fairloop-bench"); err != nil {
			return report.Report{}, err
		}
		defer func() { _ = os.RemoveAll(h.Dir) }()
	}

	contestants, notes, err := h.selectContestants(ctx, workloads)
	if err != nil {
		return report.Report{}, err
	}
	if !system.CanPin {
		notes = append(notes, "Off Linux no process is pinned, and the client costs as much as a server, so differences look smaller.")
	}
	if len(h.cpus) < 2 {
		notes = append(notes, "There is one core, so the servers share it with the client.")
	}
	for _, note := range notes {
		say(stderr, "%s\n", note)
	}
	if o.soakFor > 0 {
		return report.Report{}, h.soakAll(ctx, workloads[0].Params, contestants, stdout)
	}
	results := report.Report{Machine: system.DescribeMachine(len(h.cpus)), Notes: append(notes, versions(ctx, contestants)...)}
	if results.Rows, err = h.runAll(ctx, workloads, contestants); err == nil {
		err = results.Failure()
	}
	return results, err
}

func (s Suite) names() (names []string) {
	for _, c := range s.Contestants {
		names = append(names, c.Name)
	}
	return names
}

func (s Suite) list(w io.Writer) error {
	var text strings.Builder
	for _, row := range workload.Catalog() {
		if slices.ContainsFunc(s.Contestants, func(c contestant.Contestant) bool { return c.TakesPart(row.Kind) }) {
			fmt.Fprintf(&text, "%-21s %v\n", row.Name, row.WithDefaults())
		}
	}
	_, err := fmt.Fprintf(w, "%s\ncontestants: %s\n", &text, strings.Join(s.names(), ", "))
	return err
}
