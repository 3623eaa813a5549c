package loop

import (
	"math"
	"time"
)

// never is the deadline of something that will not happen.
const never time.Duration = math.MaxInt64

var epoch = time.Now()

func monotonic() time.Duration { return time.Since(epoch) }

// Now reads the loop's clock, which counts from an arbitrary start. It is
// goroutine-safe.
func (l *Loop) Now() time.Duration {
	if l.config.Clock != nil {
		return l.config.Clock()
	}
	return monotonic()
}

// tick brings l.now up to date, and returns the time since the last tick.
func (l *Loop) tick() time.Duration {
	before := l.now
	if l.now = l.Now(); l.now >= l.watchdog.nextBeat {
		l.beat()
	}
	return l.now - before
}

// after adds a delay to a time. A negative delay is zero, and the sum saturates.
func after(start, delay time.Duration) time.Duration {
	return start + min(max(delay, 0), never-start)
}
