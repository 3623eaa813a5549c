package harness

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// A UsageError is a mistake in the command's arguments.
type UsageError struct{ error }

func usageErrorf(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

type options struct {
	backend, workloads, only string
	override                 workload.Params
	duration, soakFor        time.Duration
	durationSet              bool
	repeats                  int
	list, json, markdown     bool
	svg, from, profileDir    string
}

const usage = `usage: %[1]s [flags]

Measures fairloop beside other servers, on loopback. Each server has a process
of its own, and so has the client, which checks the replies. The
servers take turns, and each figure is the median of its turns.

  %[1]s -workload 'echo-*,udp-64'
  %[1]s -workload echo-64 -conns 256 -size 4096 -rate 50000
  %[1]s -json > a.json; %[1]s -from a.json,b.json -markdown -svg run.svg
  %[1]s -soak 10m -conns 2000

Flags:
`

func (s Suite) parse(args []string, stdout io.Writer) (options, error) {
	var o options
	f := flag.NewFlagSet(s.Name, flag.ContinueOnError)
	f.SetOutput(io.Discard)
	f.StringVar(&o.backend, "backend", "all", "fairloop's `backend`: all, uring, epoll or portable")
	f.StringVar(&o.workloads, "workload", s.Workloads, "workload `names`, with commas between and * for any text")
	f.BoolVar(&o.list, "list", false, "list the workloads and contestants")
	f.StringVar(&o.only, "only", "", "run only the contestants with these `names`, with commas between")
	f.IntVar(&o.override.Conns, "conns", 0, "connections, in place of the workload's")
	f.IntVar(&o.override.Size, "size", 0, "`bytes` in a message, in place of the workload's")
	f.IntVar(&o.override.Depth, "depth", 0, "messages in flight on a connection, in place of the workload's")
	f.IntVar(&o.override.Rate, "rate", 0, "send this many messages a second, and count latency from when each was due")
	f.IntVar(&o.override.Downloads, "downloads", 0, "downloads, in place of the workload's")
	f.IntVar(&o.override.Timers, "timers", 0, "timers, in place of the workload's")
	f.IntVar(&o.override.Loops, "loops", 0, "the server's event loops, in place of the workload's")
	f.IntVar(&o.override.Procs, "procs", 0, "the server's GOMAXPROCS, in place of the workload's")
	f.IntVar(&o.override.Cores, "cores", 0, "the server's cores, in place of the workload's")
	f.DurationVar(&o.duration, "duration", s.Duration, "length of a turn; unless it is set, a few workloads take longer")
	f.IntVar(&o.repeats, "repeats", s.Repeats, "turns for each contestant")
	f.DurationVar(&o.soakFor, "soak", 0, "check each backend for this long under churn, resets, TLS, broadcasts and slow readers")
	f.BoolVar(&o.json, "json", false, "print JSON, with every turn's figures")
	f.BoolVar(&o.markdown, "markdown", false, "print Markdown tables")
	f.StringVar(&o.svg, "svg", "", "draw a chart in this `file`")
	f.StringVar(&o.from, "from", "", "report on these JSON `files`, with commas between, and measure nothing; a later row replaces an earlier one")
	f.StringVar(&o.profileDir, "cpuprofile", "", "write each Go server's CPU profile to `dir`/WORKLOAD-CONTESTANT.pprof")
	err := f.Parse(args)
	f.Visit(func(set *flag.Flag) { o.durationSet = o.durationSet || set.Name == "duration" })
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
	case min(p.Conns, p.Size, p.Depth, p.Rate, p.Downloads, p.Timers, p.Loops, p.Procs, p.Cores) < 0:
		return o, usageErrorf("-conns, -size, -depth, -rate, -downloads, -timers, -loops, -procs and -cores cannot be negative")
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
		return o, usageErrorf("unknown backend %q: use all, uring, epoll or portable", o.backend)
	}
	o.backend = kind.String()
	return o, nil
}
