package contestant

import (
	"context"
	"errors"
	"time"

	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// A dialer makes one connection after another, each for one echo.
type dialer struct {
	transport.BaseHandler
	loop    *loop.Loop
	address string
	message []byte
	left    int
	err     error // nil once this connection has had its echo
	done    func(error)
}

var errNoEcho = errors.New("closed before the echo")

func dialLoops(job workload.Job, group *loop.Group) (Subject, error) {
	message := wire.Payload(job.Size)
	return timeDials(job.Conns, func(done func(error)) {
		d := &dialer{loop: group.Next(), address: job.Upstream, message: message, left: dialsEach, done: done}
		d.dial()
	}), nil
}

func (d *dialer) dial() {
	d.err = errNoEcho
	dialled := func(_ *transport.Conn, err error) {
		if err != nil {
			d.done(err)
		}
	}
	dialled(nil, transport.Dial(context.Background(), d.loop, d.address, d, transport.DialConfig{}, dialled))
}

func (d *dialer) OnOpen(c *transport.Conn) { write(c, d.message) }

func (d *dialer) OnData(c *transport.Conn, data []byte) int {
	if len(data) < len(d.message) {
		return 0
	}
	_, d.err = wire.Check(d.message, data)
	c.Abort()
	return len(data)
}

func (d *dialer) OnClose(*transport.Conn, error) {
	if d.left--; d.left == 0 || d.err != nil {
		d.done(d.err)
	} else {
		d.dial()
	}
}

func runTasks(job workload.Job, group *loop.Group) (Subject, error) {
	l := group.Next()
	if job.OwnCall {
		answer := func() (int, error) { return 1, nil }
		return timeCalls(func() {
			_, err := loop.Call(context.Background(), l, answer)
			Must(err)
		}), nil
	}
	return TimeTasks(job.Params, executor(l)), nil
}

func runTimers(job workload.Job, group *loop.Group) (Subject, error) {
	l := group.Next()
	onLoop := func(batch func()) error {
		_, err := loop.Call(context.Background(), l, func() (struct{}, error) {
			batch()
			return struct{}{}, nil
		})
		return err
	}
	switch job.Kind {
	case workload.TimerLate:
		return timeLateness(job.Interval, func(task func()) error {
			_, err := l.Schedule(job.Interval, task)
			return err
		}), nil
	case workload.TimerReset:
		timeouts := make([]*loop.Timeout, job.Timers)
		return timeTimers(job.Timers, onLoop, func(i int, delay time.Duration) {
			if timeouts[i] == nil {
				timeouts[i] = l.NewTimeout(func() {})
			}
			timeouts[i].Reset(delay)
		})
	default:
		timers := make([]*loop.Timer, job.Timers)
		return timeTimers(job.Timers, onLoop, func(i int, delay time.Duration) {
			if timers[i] != nil {
				timers[i].Cancel()
			}
			var err error
			timers[i], err = l.Schedule(delay, func() {})
			Must(err)
		})
	}
}
