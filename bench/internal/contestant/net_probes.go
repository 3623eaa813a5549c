package contestant

import (
	"time"

	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

func dialNet(job workload.Job) (Subject, error) {
	message := wire.Payload(job.Size)
	once := func() error {
		conn, err := wire.Dial(job.Upstream)
		if err != nil {
			return err
		}
		defer conn.Close()
		return wire.EchoOnce(conn, message)
	}
	return timeDials(job.Conns, func(done func(error)) {
		go func() {
			var err error
			for i := 0; i < dialsEach && err == nil; i++ {
				err = once()
			}
			done(err)
		}()
	}), nil
}

func runChannel(job workload.Job) (Subject, error) { return TimeTasks(job.Params, startChannel()), nil }

// startChannel starts a goroutine that runs tasks in order.
func startChannel() (execute func(task func())) {
	tasks := make(chan func(), queueLength)
	go func() {
		for task := range tasks {
			task()
		}
	}()
	return func(task func()) { tasks <- task }
}

func runAfterFunc(job workload.Job) (Subject, error) {
	if job.Kind == workload.TimerLate {
		return timeLateness(job.Interval, func(task func()) error {
			time.AfterFunc(job.Interval, task)
			return nil
		}), nil
	}
	timers := make([]*time.Timer, job.Timers)
	directly := func(batch func()) error {
		batch()
		return nil
	}
	return timeTimers(job.Timers, directly, func(i int, delay time.Duration) {
		switch t := timers[i]; {
		case t == nil:
		case job.Kind == workload.TimerReset:
			t.Reset(delay)
			return
		default:
			t.Stop()
		}
		timers[i] = time.AfterFunc(delay, func() {})
	})
}
