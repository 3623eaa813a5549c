// Package fairtest tests handlers without sockets or sleeps.
//
// [Run] gives a test a [Kit]: the real loop and transport, on a network in memory, in a
// bubble of package testing/synctest. There the clock moves only while every goroutine
// waits, so a minute passes at once, and each method of the kit returns only when all that
// it set off has happened.
//
// The rules of a bubble apply. Real sockets, and channels or pools that were made outside
// Run, do not belong in it, and t.Run and t.Parallel go around Run rather than in it.
package fairtest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/memnet"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/portable"
)

// patience is how much time the end of a test gives whatever is still under way.
const patience = 10 * time.Minute

// A Kit is one test's network, clock and loops. Its methods can wait and can fail the test,
// so they are for the test's goroutine alone, except where they say otherwise.
type Kit struct {
	t       *testing.T
	start   time.Time
	network *memnet.Network
	factory backend.Factory
	main    *loop.Loop

	sockets []io.Closer // the test's own
	loops   []*loop.Loop
	settles atomic.Int64 // only for the race detector; see now
	exited  atomic.Bool  // a callback has called t.FailNow
}

// Run runs body with a new kit. Afterwards it closes the peers and shuts the loops down
// gracefully. The test fails if a callback panics, if that shutdown does not end, as after a
// Hold that was never released, or if a goroutine is left behind.
func Run(t *testing.T, body func(t *testing.T, k *Kit)) {
	t.Helper()
	var bubble string
	defer func() { reportDeadlock(t, recover(), bubble) }()
	synctest.Test(t, func(t *testing.T) {
		bubble = currentBubble()
		k := &Kit{t: t, start: time.Now(), network: memnet.New()}
		k.factory = portable.Over(k.network)
		t.Cleanup(k.finish)
		body(t, k)
	})
}

// Config returns config with the kit's network and clock, for code that makes its own loops
// and shuts them down. Unless config says otherwise, a panic in a callback fails the test,
// and logs go to the test's output. It is goroutine-safe, and does not wait.
func (k *Kit) Config(config loop.Config) loop.Config {
	// Nothing may spin, since time stands still meanwhile.
	config.NewBackend, config.Spin = k.factory, -1
	config.Clock = k.now
	if config.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(k.t.Output(), nil))
	}
	onPanic := config.OnPanic
	config.OnPanic = func(p *loop.PanicError) {
		switch {
		case bytes.Contains(p.Stack, []byte("\nruntime.Goexit(")):
			k.exit(p)
		case onPanic != nil:
			onPanic(p)
		default:
			k.t.Errorf("fairtest: a callback panicked: %v\n%s", p.Value, p.Stack)
		}
	}
	return config
}

// now is the loops' clock. A loop reads it on waking, and Settle writes settles, so the load
// shows the race detector that what the test did before settling comes first. A loop that only a
// timer has woken would otherwise seem to race with the test.
func (k *Kit) now() time.Duration {
	k.settles.Load()
	return time.Since(k.start)
}

// exit notes a call of runtime.Goexit on a loop, which is how t.FailNow ends.
func (k *Kit) exit(p *loop.PanicError) {
	if !k.t.Failed() {
		k.t.Errorf("fairtest: a callback called runtime.Goexit\n%s", p.Stack)
	}
	k.exited.Store(true)
}

// Loop returns the kit's own loop, which has the default configuration. It is not
// goroutine-safe.
func (k *Kit) Loop() *loop.Loop {
	k.t.Helper()
	if k.main == nil {
		k.main = k.NewLoop(loop.Config{})
	}
	return k.main
}

// NewLoop starts a further loop, which ends with the test. It is not goroutine-safe.
func (k *Kit) NewLoop(config loop.Config) *loop.Loop {
	k.t.Helper()
	l, err := loop.New(k.Config(config))
	k.check(err)
	k.loops = append(k.loops, l)
	return l
}

// NewGroup starts a group, which ends with the test. It is not goroutine-safe.
func (k *Kit) NewGroup(config loop.GroupConfig) *loop.Group {
	k.t.Helper()
	config.Config = k.Config(config.Config)
	g, err := loop.NewGroup(config)
	k.check(err)
	k.loops = append(k.loops, g.Loops()...)
	return g
}

// Settle returns once nothing more can happen until time passes. Call it after acting on a loop
// or a connection directly. It is not goroutine-safe.
func (k *Kit) Settle() {
	k.settles.Add(1)
	if synctest.Wait(); k.exited.Load() {
		k.t.FailNow()
	}
}

// Advance lets time pass, and settles. Each timer on the way fires at its own time, those of
// package time too. A connection's timeouts can be one loop.Config.WheelTick late. It is not
// goroutine-safe.
func (k *Kit) Advance(d time.Duration) {
	k.Settle()
	time.Sleep(d)
	k.Settle()
}

// Do runs fn on the kit's loop, and settles. It is not goroutine-safe.
func (k *Kit) Do(fn func()) {
	k.t.Helper()
	k.check(k.Loop().Execute(fn))
	k.Settle()
}

// Shutdown begins a graceful shutdown of the loops that the kit has started, and settles. A
// loop's State and Done tell when that has ended. It is not goroutine-safe.
func (k *Kit) Shutdown() {
	k.shutDown(context.Background())
	k.Settle()
}

func (k *Kit) shutDown(ctx context.Context) (results chan error) {
	results = make(chan error, len(k.loops))
	for _, l := range k.loops {
		go func() { results <- l.Shutdown(ctx) }()
	}
	return results
}

func (k *Kit) finish() {
	k.t.Helper()
	for _, s := range k.sockets {
		_ = s.Close() // the test may have closed it
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if synctest.Wait(); k.t.Failed() {
		cancel()
	}
	results := k.shutDown(ctx)
	for range k.loops {
		if err := <-results; errors.Is(err, context.DeadlineExceeded) {
			k.t.Errorf("fairtest: a loop was still draining %v after its peers had closed: a Hold was not released, pool work did not end, or a handler did not close its connection", patience)
		}
	}
	<-time.After(time.Second) // for goroutines that are about to end, since time stops with the test
}

func (k *Kit) check(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatal("fairtest:", err)
	}
}
