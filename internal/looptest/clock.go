package looptest

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/loop"
)

// A Clock moves only when told to. Its Now is a loop.Config.Clock. The zero value
// reads zero, and its methods are goroutine-safe.
type Clock struct{ now atomic.Int64 }

// Now returns the time.
func (c *Clock) Now() time.Duration { return time.Duration(c.now.Load()) }

// Advance moves the clock on. A sleeping loop does not notice; see Pass.
func (c *Clock) Advance(d time.Duration) { c.now.Add(int64(d)) }

// Pass moves the clock on, and waits until l has run the timers and timeouts that
// this made due, once each.
func (c *Clock) Pass(t testing.TB, l *loop.Loop, d time.Duration) {
	t.Helper()
	c.Advance(d)
	// The round that runs the first tail task may have read the clock too early.
	// That of the second queues what is due, and the last task runs behind it.
	for _, submit := range []func(func()) error{l.ExecuteTail, l.ExecuteTail, l.Execute} {
		ran := make(chan struct{})
		err := submit(func() { close(ran) })
		if errors.Is(err, loop.ErrClosed) {
			return // the time that passed has ended a shutdown
		}
		require.NoError(t, err)
		Await(t, ran)
	}
}
