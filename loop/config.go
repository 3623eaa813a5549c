package loop

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/epoll"
	"github.com/fairloop/fairloop/portable"
	"github.com/fairloop/fairloop/uring"
)

// DefaultIORatio gives I/O and tasks equal time.
const DefaultIORatio = 50

const maxQueueSize = 1 << 28

// Config configures a loop. A zero field means its default.
type Config struct {
	// Backend picks the kernel interface. The default is Auto.
	Backend backend.Kind
	// NewBackend, if set, supplies the backend instead, also for a rebuild.
	NewBackend backend.Factory

	// IORatio is the percentage of busy time that goes to I/O while tasks are
	// waiting too, from 1 to 100. The default is 50. At 100 tasks have no time
	// limit, and each round runs those that are queued.
	IORatio int

	// QueueSize bounds the task queue, and the tail queue, at up to 1<<28 tasks.
	// The default is 1,048,576. Memory follows use, not the bound.
	QueueSize int
	// WaitWhenFull makes a submission to a full queue wait for room. On a loop's
	// goroutine it is still rejected.
	WaitWhenFull bool
	// OnReject is called, on the submitter's goroutine, with a task that a full
	// queue rejected. The submission returns its result instead of ErrQueueFull.
	// [Call] does not use it.
	OnReject func(task func()) error

	// Spin bounds how long an idle loop polls before it sleeps, which it does only
	// while that finds work in a fifth of this time on average. It also bounds the
	// polling of [Loop.Execute]. The default is 50 µs; a negative value is off.
	Spin time.Duration
	// WheelTick is the precision of a [Timeout]. The default is 10 ms.
	WheelTick time.Duration
	// QuietPeriod keeps a draining loop open until no other goroutine has
	// submitted a task for this long. The default is none.
	QuietPeriod time.Duration

	// SlowThreshold is how long a callback may hold the loop before it is
	// reported. The default is 100 ms; a negative value is off.
	SlowThreshold time.Duration
	// OnStuck receives a report while the loop is still held, instead of Logger. It
	// runs on another goroutine, and the loop does not terminate until it returns.
	OnStuck func(StuckReport)
	// OnSlow receives a report once the callback has returned, on the loop, instead
	// of Logger.
	OnSlow func(SlowReport)
	// OnPanic receives recovered panics on the loop, instead of Logger.
	OnPanic func(*PanicError)
	// Logger receives what has no caller to return to. The default is slog.Default().
	Logger *slog.Logger
	// Name labels logs and profiles. The default is a number unique in the process.
	Name string

	// Clock replaces the monotonic clock, for tests. It must be goroutine-safe,
	// and never go back or below zero. A sleeping loop does not see it move until
	// something wakes it.
	Clock func() time.Duration
}

var loopsNamed atomic.Int64

// complete checks the configuration and fills in its defaults.
func (c *Config) complete() error {
	c.IORatio = cmp.Or(c.IORatio, DefaultIORatio)
	c.QueueSize = cmp.Or(c.QueueSize, 1<<20)
	c.Spin = cmp.Or(c.Spin, 50*time.Microsecond)
	c.WheelTick = cmp.Or(c.WheelTick, 10*time.Millisecond)
	c.SlowThreshold = cmp.Or(c.SlowThreshold, 100*time.Millisecond)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	switch {
	case c.QueueSize < 0 || c.QueueSize > maxQueueSize:
		return fmt.Errorf("loop: queue size %d is outside 1 to %d", c.QueueSize, maxQueueSize)
	case c.WheelTick < 0:
		return fmt.Errorf("loop: wheel tick %v is negative", c.WheelTick)
	case c.QuietPeriod < 0:
		return fmt.Errorf("loop: quiet period %v is negative", c.QuietPeriod)
	case c.SlowThreshold < 0:
		c.SlowThreshold = never
	}
	if c.Name == "" {
		c.Name = strconv.FormatInt(loopsNamed.Add(1)-1, 10)
	}
	c.Logger = c.Logger.With("loop", c.Name)
	return checkRatio(c.IORatio)
}

// A choice records which backend a loop has, and why.
type choice struct {
	kind     backend.Kind
	factory  backend.Factory
	fallback error
}

func choose(config Config) (backend.Backend, choice, error) {
	var c choice
	switch {
	case config.NewBackend != nil:
		c.factory = config.NewBackend
	case config.Backend == backend.Portable, config.Backend == backend.Auto && runtime.GOOS != "linux":
		c.kind, c.factory = backend.Portable, portable.New
	case config.Backend == backend.Auto, config.Backend == backend.Uring:
		c.kind, c.factory = backend.Uring, uring.New
	case config.Backend == backend.Epoll:
		c.kind, c.factory = backend.Epoll, epoll.New
	default:
		return nil, c, fmt.Errorf("loop: unknown backend %v: use auto, uring, epoll or portable", config.Backend)
	}
	b, err := c.factory()
	if err != nil && c.kind == backend.Uring && config.Backend == backend.Auto {
		c = choice{kind: backend.Epoll, factory: epoll.New, fallback: err}
		b, err = c.factory()
	}
	if err != nil {
		return nil, c, fmt.Errorf("loop: %w", err)
	}
	return b, c, nil
}
