// Package bench is the command "fairloop bench", which measures fairloop beside the
// standard library on real sockets. The module in bench/peers adds other libraries.
//
// Its parts are under internal:
//
//	workload    the rows, with their settings and targets
//	contestant  the servers under test
//	client      the load, which checks the replies
//	wire        what those two must agree on
//	harness     the flags, and the processes that take turns
//	system      pinning and observing a process
//	metric      the figures of one turn
//	report      tables and charts
package bench

import (
	"context"
	"io"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/harness"
)

// A UsageError is a mistake in the command's arguments.
type UsageError = harness.UsageError

// Run runs the command, and waits for it to end. It returns [flag.ErrHelp] after -h.
// It starts this executable again for each server and client, with "bench" and then
// further arguments, which must lead back here. It is goroutine-safe.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	return harness.Suite{
		Name:      "fairloop bench",
		ChildArgs: []string{"bench"},
		Contestants: []contestant.Contestant{
			contestant.Fairloop(backend.Uring), contestant.Fairloop(backend.Epoll), contestant.Fairloop(backend.Portable), contestant.Net(),
		},
		EveryBackend: true,
		// Many short turns even out a noisy machine better than a few long ones.
		Workloads: "echo-64,flood,memory",
		Duration:  160 * time.Millisecond,
		Repeats:   5,
	}.Main(ctx, args, stdout, stderr)
}
