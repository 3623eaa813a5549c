package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fairloop/fairloop/backend"
)

// A Suite is a benchmark command.
type Suite struct {
	// Name is the command as a user types it.
	Name string
	// ChildArgs are the arguments that lead this executable to Main.
	ChildArgs   []string
	Contestants []Contestant
	// Clients replace the load generator for some kinds.
	Clients map[Kind]Client
	// Prepare, if set, is called before a contestant's first workload of a kind,
	// with the directory that jobs will have. An error leaves it out of that kind.
	Prepare func(ctx context.Context, contestant string, kind Kind, dir string) error

	// These are the defaults of the flags.
	Workloads string
	Duration  time.Duration
	Repeats   int
}

// A UsageError is a mistake in the command's arguments.
type UsageError struct{ error }

func usageErrorf(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

type options struct {
	backend, workloads, only string
	override                 Params
	duration, soakFor        time.Duration
	repeats                  int
	list, json, markdown     bool
	svg, from, profileDir    string
}

const usage = `usage: %[1]s [flags]

Measures fairloop beside other servers, on loopback. Each server has a process
and a core of its own, and so has the client, which checks every reply. The
servers take turns, and each figure is the median of its turns.

  %[1]s -workload 'echo-*,udp-64'
  %[1]s -workload echo-64 -conns 256 -size 4096 -rate 50000
  %[1]s -json > run.json; %[1]s -from run.json -markdown -svg run.svg
  %[1]s -soak 10m -conns 10000

Flags:
`

func (s Suite) parse(args []string, stdout io.Writer) (options, error) {
	var o options
	f := flag.NewFlagSet(s.Name, flag.ContinueOnError)
	f.SetOutput(io.Discard)
	f.StringVar(&o.backend, "backend", "all", "fairloop's `backend`: all, uring or epoll")
	f.StringVar(&o.workloads, "workload", s.Workloads, "workload `names`, with commas between and * for any text")
	f.BoolVar(&o.list, "list", false, "list the workloads and contestants")
	f.StringVar(&o.only, "only", "", "run only the contestants with these `names`, with commas between")
	f.IntVar(&o.override.Conns, "conns", 0, "connections, in place of the workload's")
	f.IntVar(&o.override.Size, "size", 0, "`bytes` in a message, in place of the workload's")
	f.IntVar(&o.override.Depth, "depth", 0, "messages in flight on a connection, in place of the workload's")
	f.IntVar(&o.override.Rate, "rate", 0, "send this many messages a second, and count latency from when each was due")
	f.IntVar(&o.override.Loops, "loops", 0, "the server's event loops (default 1)")
	f.IntVar(&o.override.Procs, "procs", 0, "the server's GOMAXPROCS (default one for each loop)")
	f.IntVar(&o.override.Cores, "cores", 0, "the server's cores (default GOMAXPROCS, leaving one for the client)")
	f.DurationVar(&o.duration, "duration", s.Duration, "length of a turn")
	f.IntVar(&o.repeats, "repeats", s.Repeats, "turns for each contestant")
	f.DurationVar(&o.soakFor, "soak", 0, "check each backend for this long under churn, resets and slow readers")
	f.BoolVar(&o.json, "json", false, "print JSON, with every turn's figures")
	f.BoolVar(&o.markdown, "markdown", false, "print Markdown tables")
	f.StringVar(&o.svg, "svg", "", "draw a chart in this `file`")
	f.StringVar(&o.from, "from", "", "report on the JSON in this `file`, and measure nothing")
	f.StringVar(&o.profileDir, "cpuprofile", "", "write each Go server's CPU profile to `dir`/WORKLOAD-CONTESTANT.pprof")
	err := f.Parse(args)
	p := o.override
	switch {
	case errors.Is(err, flag.ErrHelp):
		say(stdout, usage, s.Name)
		f.SetOutput(stdout)
		f.PrintDefaults()
		return o, err
	case err != nil:
		return o, UsageError{err}
	case f.NArg() > 0:
		return o, usageErrorf("unexpected argument %q", f.Arg(0))
	case min(p.Conns, p.Size, p.Depth, p.Rate, p.Loops, p.Procs, p.Cores) < 0:
		return o, usageErrorf("-conns, -size, -depth, -rate, -loops, -procs and -cores cannot be negative")
	case o.duration <= 0 || o.repeats <= 0 || o.soakFor < 0:
		return o, usageErrorf("-duration, -repeats and -soak must be positive")
	case o.json && o.markdown:
		return o, usageErrorf("use -json or -markdown, not both")
	case o.soakFor > 0 && (o.json || o.markdown || o.svg != "" || o.from != ""):
		return o, usageErrorf("-soak prints only text")
	case o.backend == "all":
		return o, nil
	}
	var kind backend.Kind
	if kind.UnmarshalText([]byte(o.backend)) != nil || kind == backend.Auto {
		return o, usageErrorf("unknown backend %q: use all, uring or epoll", o.backend)
	}
	o.backend = kind.String()
	return o, nil
}

// Main runs the command. It returns [flag.ErrHelp] after -h, and a [UsageError]
// for bad arguments.
func (s Suite) Main(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	if len(args) == 2 && args[0] == childArg {
		stdin, err := pollableStdin()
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
	var report Report
	if o.from != "" {
		report, err = readReport(o.from)
	} else {
		report, err = s.run(ctx, o, stdout, stderr)
	}
	if len(report.Rows) == 0 {
		return err
	}
	if o.json {
		encoder := json.NewEncoder(stdout)
		encoder.SetIndent("", " ")
		err = errors.Join(err, encoder.Encode(report))
	} else {
		err = errors.Join(err, report.write(stdout, o.markdown))
	}
	if o.svg != "" {
		err = errors.Join(err, report.draw(o.svg))
	}
	return err
}

func (s Suite) run(ctx context.Context, o options, stdout, stderr io.Writer) (Report, error) {
	workloads, err := o.selectWorkloads()
	if err != nil {
		return Report{}, err
	}
	h := &harness{Suite: s, options: o, progress: stderr}
	if h.cpus, err = allowedCPUs(); err != nil {
		return Report{}, err
	}
	if h.executable, err = os.Executable(); err != nil {
		return Report{}, err
	}
	if o.profileDir != "" {
		if err := os.MkdirAll(o.profileDir, 0o750); err != nil {
			return Report{}, err
		}
	}
	if h.dir, err = os.MkdirTemp("", "fairloop-bench"); err != nil {
		return Report{}, err
	}
	defer func() { _ = os.RemoveAll(h.dir) }()

	contestants, notes, err := h.selectContestants(ctx, workloads)
	if err != nil {
		return Report{}, err
	}
	if len(h.cpus) < 2 {
		notes = append(notes, "There is one core, so the servers share it with the client.")
	}
	for _, note := range notes {
		say(stderr, "%s\n", note)
	}
	if o.soakFor > 0 {
		return Report{}, h.soakAll(ctx, workloads[0].Params, contestants, stdout)
	}
	report := Report{Machine: describeMachine(len(h.cpus)), Turn: o.duration, Repeats: o.repeats, Notes: notes}
	if report.Rows, err = h.runAll(ctx, workloads, contestants); err == nil {
		err = report.failure()
	}
	return report, err
}

func (o options) selectWorkloads() ([]Workload, error) {
	all, patterns := catalog(), strings.Split(o.workloads, ",")
	if o.soakFor > 0 {
		all, patterns = []Workload{{Name: "soak", Params: Params{Kind: soak, Conns: 1000}}}, []string{"soak"}
	}
	var selected []Workload
	for _, pattern := range patterns {
		found := false
		for _, w := range all {
			if ok, _ := path.Match(pattern, w.Name); !ok { // a bad pattern matches nothing
				continue
			}
			found, w = true, w.overridden(o.override)
			if err := w.validate(); err != nil {
				return nil, usageErrorf("workload %s: %w", w.Name, err)
			}
			if !slices.ContainsFunc(selected, func(other Workload) bool { return other.Params == w.Params && other.Metric == w.Metric }) {
				selected = append(selected, w)
			}
		}
		if !found {
			return nil, usageErrorf("unknown workload %q: -list shows them", pattern)
		}
	}
	return selected, nil
}

// overridden applies the flags. A changed workload no longer has its targets.
func (w Workload) overridden(o Params) Workload {
	original := w.withDefaults()
	w.Loops, w.Procs, w.Cores = cmp.Or(o.Loops, w.Loops), cmp.Or(o.Procs, w.Procs), cmp.Or(o.Cores, w.Cores)
	if w.Conns > 0 {
		w.Conns, w.Size = cmp.Or(o.Conns, w.Conns), cmp.Or(o.Size, w.Size)
		w.Depth, w.Rate = cmp.Or(o.Depth, w.Depth), cmp.Or(o.Rate, w.Rate)
	}
	if w.Rate > 0 {
		w.Metric = cmp.Or(w.Metric, P99)
	}
	w.Metric = cmp.Or(w.Metric, PerSecond)
	if w.Params = w.withDefaults(); w.Params != original {
		w.Name, w.Targets = w.Name+"-custom", nil
	}
	return w
}

// selectContestants also returns a note on each that cannot run here.
func (h *harness) selectContestants(ctx context.Context, workloads []Workload) (selected []Contestant, notes []string, err error) {
	only := strings.FieldsFunc(h.only, func(r rune) bool { return r == ',' })
	for _, name := range only {
		if !slices.Contains(h.names(), name) {
			return nil, nil, usageErrorf("unknown contestant %q: use %s", name, strings.Join(h.names(), ", "))
		}
	}
	for _, c := range h.Contestants {
		if len(only) > 0 && !slices.Contains(only, c.Name) || c.Ours && h.backend != "all" && h.backend != c.Name {
			continue
		}
		if c.Name == h.backend { // asked for by name, it is not just left out
			if err := tryBackend(ctx, c.Name); err != nil {
				return nil, nil, err
			}
		}
		kinds := map[Kind]Start{}
		for _, w := range workloads {
			start, able := c.Kinds[w.Kind]
			if _, prepared := kinds[w.Kind]; !able || prepared {
				continue
			}
			err := h.prepare(ctx, c, w.Kind)
			switch note := fmt.Sprintf("%s is left out: %v", c.Name, err); {
			case err == nil:
				kinds[w.Kind] = start
			case !slices.Contains(notes, note):
				notes = append(notes, note)
			}
		}
		if c.Kinds = kinds; len(kinds) > 0 {
			selected = append(selected, c)
		}
	}
	if len(selected) == 0 {
		return nil, nil, errors.New(strings.Join(append([]string{"no contestant can run these workloads"}, notes...), "; "))
	}
	return selected, notes, nil
}

func (h *harness) prepare(ctx context.Context, c Contestant, kind Kind) error {
	if c.Ours {
		if err := tryBackend(ctx, c.Name); err != nil {
			return err
		}
	}
	if h.Prepare == nil {
		return nil
	}
	return h.Prepare(ctx, c.Name, kind, h.dir)
}

func (s Suite) names() (names []string) {
	for _, c := range s.Contestants {
		names = append(names, c.Name)
	}
	return names
}

func (s Suite) list(w io.Writer) error {
	var text strings.Builder
	for _, workload := range catalog() {
		if slices.ContainsFunc(s.Contestants, func(c Contestant) bool { return c.takesPart(workload.Kind) }) {
			fmt.Fprintf(&text, "%-16s %v\n", workload.Name, workload.withDefaults())
		}
	}
	_, err := fmt.Fprintf(w, "%s\ncontestants: %s\n", &text, strings.Join(s.names(), ", "))
	return err
}
