package contestant

import (
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/system"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// A Runner is one loop, or what a library has in its place.
type Runner struct {
	Execute  func(task func())
	Schedule func(delay time.Duration, task func())
}

// backlog is how many tasks wait on each runner.
const backlog = 1024

// A labour counts pieces of work that each keep a processor for the same time.
type labour struct {
	cost time.Duration
	done atomic.Int64
}

func (l *labour) work() {
	if l.cost > 0 {
		spin(l.cost)
	}
	l.done.Add(1)
}

func (l *labour) total() time.Duration { return time.Duration(l.done.Load()) * l.cost }

func spin(d time.Duration) {
	end := metric.Clock() + d
	for now := metric.Clock(); now < end; {
		now = metric.Clock()
	}
}

// StartTasks gives the runners the tasks of a kind that has some, and returns a
// Subject's Measure.
//
// Their share is the work that they finish, over the CPU time that the kernel charges
// the process. No library's own account has a part in it. The wall clock would be the
// wrong measure where clients take an unknown part of the same cores.
func StartTasks(job workload.Job, runners []Runner) func(time.Duration) (metric.Sample, error) {
	tasks, goroutines := &labour{cost: job.Interval}, &labour{cost: job.Interval}
	var begins time.Duration
	if job.Kind == workload.TimerBurst {
		begins = scheduleBurst(job, runners, tasks.work)
	} else {
		flood(runners, tasks.work)
	}
	busy := job.Goroutines * job.Procs
	for range busy {
		go func() {
			for {
				goroutines.work()
			}
		}()
	}
	return func(d time.Duration) (metric.Sample, error) {
		time.Sleep(begins - metric.Clock())
		byTasks, byGoroutines, cpu := tasks.total(), goroutines.total(), system.CPUTime(os.Getpid())
		time.Sleep(d)
		byTasks, byGoroutines, cpu = tasks.total()-byTasks, goroutines.total()-byGoroutines, system.CPUTime(os.Getpid())-cpu
		sample := metric.Sample{}
		if job.Interval > 0 {
			sample[metric.TaskShare] = metric.Percent(byTasks, cpu)
		}
		if busy > 0 {
			sample[metric.ToGoroutine] = metric.Percent(byTasks/time.Duration(len(runners)), byGoroutines/time.Duration(busy))
		}
		return sample, nil
	}
}

// flood starts tasks that submit themselves again.
func flood(runners []Runner, work func()) {
	for _, r := range runners {
		var task func()
		task = func() {
			work()
			r.Execute(task)
		}
		// The runner fills its own queue. Its first tasks could starve another goroutine that did.
		r.Execute(func() {
			for range backlog {
				r.Execute(task)
			}
		})
	}
}

// scheduleBurst sets the job's timers for one instant, which it returns. It waits until
// there is just time for the clients to start and warm up, so that they see the burst
// begin and none of the scheduling.
func scheduleBurst(job workload.Job, runners []Runner, task func()) (due time.Duration) {
	const perTimer, clientsStart = time.Microsecond, 150 * time.Millisecond
	scheduled := metric.Clock() + time.Duration(job.Timers)*perTimer
	due = scheduled + clientsStart + job.WarmUp
	var group sync.WaitGroup
	for _, r := range runners {
		group.Add(1)
		r.Execute(func() {
			defer group.Done()
			for range job.Timers / len(runners) {
				r.Schedule(due-metric.Clock(), task)
			}
		})
	}
	group.Wait()
	time.Sleep(scheduled - metric.Clock())
	return due
}
