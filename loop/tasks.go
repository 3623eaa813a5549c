package loop

import (
	"runtime"
	"time"

	"github.com/fairloop/fairloop/internal/fifo"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/mpsc"
)

const (
	// While tasks take less than quickTask each, the number that run between two
	// readings of the clock doubles, up to maxStride.
	quickTask = time.Microsecond
	maxStride = 32
	// maxTimelessRefills ends a phase on a clock that stands still.
	maxTimelessRefills = 1024
)

// A job takes its turn among the tasks without counting against their bound: a
// due timer, a connection control or the result of accepted work.
type job interface {
	// run reports whether the job stays at the front, to run again.
	run(*Loop) (again bool)
}

type queuedJob struct {
	after uint64 // the number of tasks that come before it
	job   job
}

// A runner is the consumer's side of the queues.
type runner struct {
	jobs  fifo.Queue[queuedJob]
	known uint64 // the tasks up to here have been gathered

	batch      [maxStride]func()
	next, size int

	inJob  bool
	timer  timerKind
	stream stream
	// catchingUp is the time that the timer at the front has spent on missed runs.
	catchingUp time.Duration

	jobsRun uint64
	// The last task or job of some earlier phase, followed to measure the delay.
	probe      uint64
	probeSince time.Duration
}

func (l *Loop) tasksDue() bool {
	return l.tasks.Due() || l.runner.jobs.Len() > 0 || l.posts.pending.Load()
}

// runTasks runs tasks for as long as the ratio allows, and then the tail tasks.
func (l *Loop) runTasks() {
	budget := l.share.budget(l.IORatio())
	l.gather()
	l.enter(PhaseTasks)

	var used time.Duration
	if budget >= 0 {
		queued := l.runner.known - l.tasks.Head()
		used = l.runQueued(budget)
		l.lingerer.Ran(queued, l.tasks.Head())
	}
	used += l.runTails()
	l.waiter.ranCode = l.waiter.ranCode || used > 0
	l.share.spend(budget, used)
	l.tasks.Forget()
	l.tails.Forget()
	l.full.announceRoom()
	l.publish(used)
}

// gather notes which tasks and jobs have been submitted. The tail is read first,
// so every job posted before one of those tasks is seen too.
func (l *Loop) gather() {
	r := &l.runner
	if r.known = l.tasks.Tail(); l.posts.pending.Load() {
		first := r.jobs.Len()
		l.posts.moveTo(&r.jobs)
		for i := first; i < r.jobs.Len(); i++ {
			r.known = max(r.known, r.jobs.At(i).after)
		}
	}
}

// enqueue puts a job at the back of what has been gathered.
func (r *runner) enqueue(j job) { r.jobs.Push(queuedJob{r.known, j}) }

// runQueued runs tasks and jobs in order, up to the first boundary at or past the
// budget, and returns the time that they took. Without a limit it runs only what
// has been gathered, or a task that resubmits itself would never let it end.
func (l *Loop) runQueued(budget time.Duration) (used time.Duration) {
	r := &l.runner
	for stride, refills := 1, 0; ; {
		head, end := l.tasks.Head(), r.known
		if r.jobs.Len() > 0 {
			end = r.jobs.At(0).after
		}
		switch {
		case head < end:
			count, elapsed := l.runBatch(&l.tasks, min(end-head, uint64(stride)))
			if count == 0 && budget != never {
				return used
			}
			used += elapsed
			if stride = min(2*stride, maxStride); elapsed >= time.Duration(count)*quickTask {
				stride = 1
			}
		case r.jobs.Len() > 0:
			r.inJob = true
			r.endJob(r.jobs.At(0).job.run(l))
			used += l.timeTasks(nil)
			stride = 1
		case budget != never && !r.stream.flowing && l.tasksDue():
			if stride > 1 && l.noticeStream() {
				return used
			}
			if refills++; used == 0 && refills > maxTimelessRefills {
				return used
			}
			l.gather()
			continue
		default:
			return used
		}
		if used >= budget {
			return used
		}
		l.yield()
	}
}

func (r *runner) endJob(again bool) {
	if r.inJob = false; !again {
		r.jobs.Pop()
		r.jobsRun++
	}
}

// runTails runs the tail tasks that are queued now.
func (l *Loop) runTails() (used time.Duration) {
	for end := l.tails.Tail(); l.tails.Head() < end; {
		_, elapsed := l.runBatch(&l.tails, 1)
		used += elapsed
		l.yield()
	}
	return used
}

// runBatch runs up to limit tasks, and returns their number and time.
func (l *Loop) runBatch(queue *mpsc.Queue, limit uint64) (int, time.Duration) {
	r := &l.runner
	if r.next, r.size = 0, queue.Take(r.batch[:limit]); r.size == 0 {
		// The producer at the front lost its processor halfway through its push.
		runtime.Gosched()
		l.tick()
		return 0, 0
	}
	for r.next < r.size {
		l.runUntilPanic()
	}
	elapsed := l.timeTasks(r.batch[:r.size])
	clear(r.batch[:r.size])
	return r.size, elapsed
}

func (l *Loop) runUntilPanic() {
	r := &l.runner
	defer func() {
		if r.next < r.size {
			r.next++
			_ = l.reportPanic(recover()) // there is no connection to close
		}
	}()
	for ; r.next < r.size; r.next++ {
		r.batch[r.next]()
	}
}

// timeTasks returns the time since the last tick, and reports the tasks or the job
// that took it if that is long.
func (l *Loop) timeTasks(tasks []func()) time.Duration {
	elapsed := l.tick()
	if elapsed >= l.config.SlowThreshold {
		var suspects []any
		if loopio.Of(l).Culprit != nil {
			suspects = append(suspects, loopio.Of(l).Culprit)
		}
		for _, task := range tasks {
			suspects = append(suspects, task)
		}
		l.reportSlow(elapsed, suspects...)
	}
	loopio.Of(l).Culprit = nil
	return elapsed
}
