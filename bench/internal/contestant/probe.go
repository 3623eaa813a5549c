package contestant

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/system"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// timeOps returns a subject that repeats batch, which says how many operations it did.
func timeOps(batch func() (int, error)) Subject {
	return Subject{Measure: func(d time.Duration) (metric.Sample, error) {
		if _, err := batch(); err != nil { // lets queues grow to their working size
			return nil, err
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		ops, start, cpu := 0, metric.Clock(), system.CPUTime(os.Getpid())
		for ops == 0 || metric.Clock()-start < d {
			n, err := batch()
			if err != nil {
				return nil, err
			}
			ops += n
		}
		sample := metric.Sample{}
		sample.AddRate(ops, metric.Clock()-start, system.CPUTime(os.Getpid())-cpu)
		runtime.ReadMemStats(&after)
		sample[metric.AllocsPerOp] = float64(after.Mallocs-before.Mallocs) / float64(ops)
		return sample, nil
	}}
}

// TimeTasks returns the subject of Execute, Submit or Call. execute queues a task
// for the one goroutine that runs them.
func TimeTasks(p workload.Params, execute func(task func())) Subject {
	done := make(chan struct{}, 1)
	signal := func() { done <- struct{}{} }
	drain := func() {
		execute(signal)
		<-done
	}
	switch p.Kind {
	case workload.Execute:
		return timeExecute(p.Producers, execute)
	case workload.Submit:
		return Subject{Measure: func(d time.Duration) (metric.Sample, error) {
			delays := metric.NewLatencies()
			for end := metric.Clock() + d; metric.Clock() < end; pause(p.Interval) {
				submitted := metric.Clock()
				execute(func() { delays.Record(metric.Clock() - submitted) })
			}
			drain()
			return delays.Sample(), nil
		}}
	default:
		return timeCalls(drain)
	}
}

func timeCalls(call func()) Subject {
	return timeOps(func() (int, error) {
		const calls = 256
		for range calls {
			call()
		}
		return calls, nil
	})
}

// pause spins through a gap that is too short for Go's timers.
func pause(d time.Duration) {
	if d < time.Millisecond {
		spin(d)
	} else {
		time.Sleep(d)
	}
}

func timeExecute(producers int, execute func(func())) Subject {
	const burst = 1 << 18 // within every contestant's bound
	// The padding keeps the consumer's writes off lines that the producers read.
	count := new(struct {
		_     [128]byte
		tasks int
		_     [128]byte
	})
	task := func() { count.tasks++ }
	counted := make(chan int, 1)
	report := func() { counted <- count.tasks }
	each := burst / producers
	return timeOps(func() (int, error) {
		count.tasks = 0
		var group sync.WaitGroup
		for range producers {
			group.Go(func() {
				for range each {
					execute(task)
				}
			})
		}
		group.Wait()
		// Not every contestant keeps tasks in order, so one look is not enough.
		for {
			if execute(report); <-counted >= each*producers {
				return each * producers, nil
			}
		}
	})
}

// timeTimers keeps live timers, none of which is due within the hour, and renews
// them in turn. within runs a batch on the goroutine that owns them.
func timeTimers(live int, within func(batch func()) error, renew func(i int, delay time.Duration)) (Subject, error) {
	next, random := 0, uint64(1)
	batch := func(n int) (int, error) {
		return n, within(func() {
			for range n {
				// Knuth's generator. Package rand would cost as much as a reset should.
				random = random*6364136223846793005 + 1442695040888963407
				renew(next, time.Hour+time.Duration(random>>22))
				if next++; next == live {
					next = 0
				}
			}
		})
	}
	_, err := batch(live)
	return timeOps(func() (int, error) { return batch(1 << 14) }), err
}

func timeLateness(delay time.Duration, schedule func(task func()) error) Subject {
	return Subject{Measure: func(d time.Duration) (metric.Sample, error) {
		lateness, fired := metric.NewLatencies(), make(chan time.Duration, 1)
		for end := metric.Clock() + d; metric.Clock() < end; {
			due := metric.Clock() + delay
			if err := schedule(func() { fired <- metric.Clock() }); err != nil {
				return nil, err
			}
			lateness.Record(<-fired - due)
		}
		return lateness.Sample(), nil
	}}
}

// dialsEach is how many connections each of Dial's dialers makes in a batch.
const dialsEach = 16

// timeDials starts dialers at once. Each makes dialsEach connections, one after
// the other, and then calls done.
func timeDials(dialers int, start func(done func(error))) Subject {
	results := make(chan error, dialers)
	return timeOps(func() (n int, err error) {
		for range dialers {
			start(func(err error) { results <- err })
		}
		for range dialers {
			err = errors.Join(err, <-results)
		}
		return dialers * dialsEach, err
	})
}
