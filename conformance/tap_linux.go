package conformance

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

// A tap listens in on the calls that a loop makes to its backends. Its hooks are
// optional, and run on the loop.
type tap struct {
	wait      func(inner backend.Backend, timeout time.Duration) (backend.Outcome, error)
	onProcess func()
	onSend    func(s backend.Socket, parts [][]byte)
	onFlush   func()

	polls, sleeps, wakes atomic.Int64
	sleepingFor          atomic.Int64 // the timeout of the blocking wait under way, or zero
}

// wrapped puts wrap around each backend that factory makes.
func wrapped(factory backend.Factory, wrap func(backend.Backend) backend.Backend) backend.Factory {
	return func() (backend.Backend, error) {
		inner, err := factory()
		if err != nil {
			return nil, err
		}
		return wrap(inner), nil
	}
}

func (p *tap) over(factory backend.Factory) backend.Factory {
	return wrapped(factory, func(inner backend.Backend) backend.Backend { return tapped{inner, p} })
}

// startTapped starts a loop that runs freely.
func startTapped(t testing.TB, factory backend.Factory, config loop.Config) (*loop.Loop, *tap) {
	p := new(tap)
	config.NewBackend = p.over(factory)
	return looptest.Start(t, config), p
}

// awaitSleep returns the timeout of the loop's blocking wait, once it is in one.
func (p *tap) awaitSleep(t testing.TB) (timeout time.Duration) {
	t.Helper()
	looptest.Until(t, "the loop sleeps", func() bool {
		timeout = time.Duration(p.sleepingFor.Load())
		return timeout != 0
	})
	return timeout
}

type tapped struct {
	backend.Backend
	tap *tap
}

func (b tapped) Wait(timeout time.Duration) (backend.Outcome, error) {
	if timeout == 0 {
		b.tap.polls.Add(1)
	} else {
		b.tap.sleeps.Add(1)
		b.tap.sleepingFor.Store(int64(timeout))
		defer b.tap.sleepingFor.Store(0)
	}
	if b.tap.wait != nil {
		return b.tap.wait(b.Backend, timeout)
	}
	return b.Backend.Wait(timeout)
}

func (b tapped) Process(deliver backend.Deliver) {
	if b.tap.onProcess != nil {
		b.tap.onProcess()
	}
	b.Backend.Process(deliver)
}

func (b tapped) Send(s backend.Socket, parts [][]byte) {
	if b.tap.onSend != nil {
		b.tap.onSend(s, parts)
	}
	b.Backend.Send(s, parts)
}

func (b tapped) Flush(deliver backend.Deliver) error {
	if b.tap.onFlush != nil {
		b.tap.onFlush()
	}
	return b.Backend.Flush(deliver)
}

func (b tapped) Wake() {
	b.tap.wakes.Add(1)
	b.Backend.Wake()
}
