package pace

import (
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

// A census locks the scheduler and visits every processor. So all loops share one,
// and it stays valid for this long for each processor but the first.
const censusLife = 2 * time.Microsecond

// A crowd is what the process's goroutines were doing a moment ago.
type crowd struct {
	waiting, running, processors int64
}

var census struct {
	taking  sync.Mutex // never waited for
	samples [3]metrics.Sample

	takenAt                      atomic.Int64
	waiting, running, processors atomic.Int64
}

var epoch = time.Now()

func countGoroutines() crowd {
	c, now := &census, time.Since(epoch)
	age := now - time.Duration(c.takenAt.Load())
	if age.Abs() >= censusLife*time.Duration(c.processors.Load()-1) && c.taking.TryLock() {
		c.samples[0].Name = "/sched/goroutines/runnable:goroutines"
		c.samples[1].Name = "/sched/goroutines/running:goroutines"
		c.samples[2].Name = "/sched/gomaxprocs:threads"
		metrics.Read(c.samples[:])
		c.waiting.Store(int64(c.samples[0].Value.Uint64()))
		c.running.Store(int64(c.samples[1].Value.Uint64()))
		c.processors.Store(int64(c.samples[2].Value.Uint64()))
		c.takenAt.Store(int64(now))
		c.taking.Unlock()
	}
	return crowd{c.waiting.Load(), c.running.Load(), max(c.processors.Load(), 1)}
}
