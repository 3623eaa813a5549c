package looptest

import (
	"sync/atomic"
	"testing"
	"time"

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
	for range 2 {
		ran := make(chan struct{})
		if l.ExecuteTail(func() { close(ran) }) != nil {
			return // the time that passed has ended a shutdown
		}
		Await(t, ran)
	}
	ran := make(chan struct{})
	if l.Execute(func() { close(ran) }) == nil {
		Await(t, ran)
	}
}
