// Package cycles bounds the time from above, at a third of the cost of reading a clock.
package cycles

import "time"

const (
	// window is how far the counter may move before the clock is read again.
	window = 1 << 14
	// Slack is the longest that can take. No counter runs slower than 500 MHz.
	Slack = window * 2 * time.Nanosecond
)

// A Ceiling reuses a reading of a clock while the processor's cycle counter shows that
// next to no time has passed. The zero value is ready. It is not goroutine-safe.
type Ceiling struct {
	reading time.Duration
	count   uint64 // just before the reading
}

// Read returns a time that is not before clock's, and at most Slack after it. Since
// the counter of an old processor stops while that sleeps, recent is a reading taken
// after the caller last slept.
func (c *Ceiling) Read(clock func() time.Duration, recent time.Duration) time.Duration {
	// A counter that went back, on another core, wraps to a large difference.
	count := counter()
	if count-c.count < window && count != 0 {
		return max(c.reading, recent) + Slack
	}
	c.count, c.reading = count, clock()
	return c.reading
}
