package rig

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

// A Tap listens in on the calls that a loop makes to its backends. Its hooks are
// optional, and run on the loop.
type Tap struct {
	Wait      func(inner backend.Backend, timeout time.Duration) (backend.Outcome, error)
	OnProcess func()
	OnSend    func(s backend.Socket, parts [][]byte)
	OnFlush   func()

	// Setting Exact makes the next wait find all that has reached the sockets.
	Exact atomic.Bool

	Polls, Sleeps, Wakes atomic.Int64
	// Controlled is the socket of the last Network.Control.
	Controlled  atomic.Int32
	SleepingFor atomic.Int64 // the timeout of the blocking wait under way, or zero
}

// Wrapped puts wrap around each backend that factory makes.
func Wrapped(factory backend.Factory, wrap func(backend.Backend) backend.Backend) backend.Factory {
	return func() (backend.Backend, error) {
		inner, err := factory()
		if err != nil {
			return nil, err
		}
		return wrap(inner), nil
	}
}

// Over taps each backend that factory makes.
func (p *Tap) Over(factory backend.Factory) backend.Factory {
	return Wrapped(factory, func(inner backend.Backend) backend.Backend { return tapped{inner, p} })
}

// StartTapped starts a loop that runs freely.
func StartTapped(t testing.TB, factory backend.Factory, config loop.Config) (*loop.Loop, *Tap) {
	p := new(Tap)
	config.NewBackend = p.Over(factory)
	return looptest.Start(t, config), p
}

// AwaitSleep returns the timeout of the loop's blocking wait, once it is in one.
func (p *Tap) AwaitSleep(t testing.TB) (timeout time.Duration) {
	t.Helper()
	looptest.Until(t, "the loop sleeps", func() bool {
		timeout = time.Duration(p.SleepingFor.Load())
		return timeout != 0
	})
	return timeout
}

// Recheck makes the next poll exact. A backend that asks the kernel needs no help with that,
// but one that is told by goroutines does.
func Recheck(b backend.Backend) {
	if told, ok := b.(interface{ Recheck() }); ok {
		told.Recheck()
	}
}

type tapped struct {
	backend.Backend
	tap *Tap
}

func (b tapped) Wait(timeout time.Duration) (backend.Outcome, error) {
	if timeout == 0 {
		b.tap.Polls.Add(1)
	} else {
		b.tap.Sleeps.Add(1)
		b.tap.SleepingFor.Store(int64(timeout))
		defer b.tap.SleepingFor.Store(0)
	}
	if b.tap.Exact.Swap(false) {
		Recheck(b.Backend)
	}
	if b.tap.Wait != nil {
		return b.tap.Wait(b.Backend, timeout)
	}
	return b.Backend.Wait(timeout)
}

type tappedNetwork struct {
	backend.Network
	tap *Tap
}

func (b tapped) Network() backend.Network {
	network := tappedNetwork{b.Backend.Network(), b.tap}
	if connector, ok := network.Network.(backend.Connector); ok {
		return struct {
			tappedNetwork
			backend.Connector
		}{network, connector}
	}
	return network
}

func (n tappedNetwork) Control(fd int32, fn func(uintptr) error) error {
	n.tap.Controlled.Store(fd)
	return n.Network.Control(fd, fn)
}

func (n tappedNetwork) NewPipe() (backend.Pipe, error) {
	if splicer, ok := n.Network.(backend.Splicer); ok {
		return splicer.NewPipe()
	}
	return nil, errors.ErrUnsupported
}

func (b tapped) Process(deliver backend.Deliver) {
	if b.tap.OnProcess != nil {
		b.tap.OnProcess()
	}
	b.Backend.Process(deliver)
}

func (b tapped) Send(s backend.Socket, parts [][]byte) {
	if b.tap.OnSend != nil {
		b.tap.OnSend(s, parts)
	}
	b.Backend.Send(s, parts)
}

func (b tapped) Flush(deliver backend.Deliver) error {
	if b.tap.OnFlush != nil {
		b.tap.OnFlush()
	}
	return b.Backend.Flush(deliver)
}

func (b tapped) Wake() {
	b.tap.Wakes.Add(1)
	b.Backend.Wake()
}
