package looprules

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

var rebuildRules = []rule{
	{"Wakeup/Rebuild/Threshold", checkRebuildThreshold},
	{"Wakeup/Rebuild/Connections", checkRebuildWithConnections},
	{"Wakeup/Rebuild/BackOff", checkRebuildBackOff},
	{"Wakeup/Rebuild/FailureWhileBusy", checkRebuildWhileBusy},
}

// A flakyFactory makes backends whose blocking waits can be made to end early.
type flakyFactory struct {
	rig.Tap
	emptyWaits atomic.Int64 // how many of the next waits end for no reason
	attempts   atomic.Int64
	refuse     atomic.Bool
}

func (f *flakyFactory) config(factory backend.Factory) loop.Config {
	if f.Wait == nil {
		f.Wait = func(inner backend.Backend, timeout time.Duration) (backend.Outcome, error) {
			if timeout != 0 && f.emptyWaits.Load() > 0 {
				f.emptyWaits.Add(-1)
				return backend.Nothing, nil
			}
			outcome, err := inner.Wait(timeout)
			if outcome == backend.Nothing && timeout != 0 {
				outcome = backend.Woken // a real one now and then is allowed, and would spoil the count
			}
			return outcome, err
		}
	}
	return loop.Config{Spin: -1, Logger: slog.New(slog.DiscardHandler), NewBackend: f.Over(func() (backend.Backend, error) {
		if f.attempts.Add(1); f.refuse.Load() {
			return nil, errors.New("refused on purpose")
		}
		return factory()
	})}
}

// endEarly has count waits in a row end for no reason, and then one properly.
func (f *flakyFactory) endEarly(t *testing.T, l *loop.Loop, count int64) {
	var sleeps int64
	looptest.On(t, l, func() {
		sleeps = f.Sleeps.Load()
		f.emptyWaits.Store(count)
	})
	looptest.Until(t, "a real wait has begun", func() bool { return f.Sleeps.Load() > sleeps+count })
	looptest.On(t, l, func() {})
}

func checkRebuildThreshold(t *testing.T, factory backend.Factory) {
	var f flakyFactory
	l := looptest.Start(t, f.config(factory))
	w := newRawConn(t, "tcp", l, (*rawConn).write)
	looptest.On(t, l, w.open)
	for _, c := range []struct{ waits, rebuilds int64 }{{511, 0}, {511, 0}, {512, 1}, {511, 1}, {1024, 3}} {
		f.endEarly(t, l, c.waits)
		rig.Exchange(t, w.peer, "x", "x")
		require.EqualValues(t, c.rebuilds, l.Stats().Rebuilds, "after %d empty waits", c.waits)
	}
}

// A messageLog is a slog.Handler that passes on each record's message.
type messageLog chan string

func (m messageLog) Enabled(context.Context, slog.Level) bool { return true }
func (m messageLog) WithAttrs([]slog.Attr) slog.Handler       { return m }
func (m messageLog) WithGroup(string) slog.Handler            { return m }

func (m messageLog) Handle(_ context.Context, record slog.Record) error {
	select {
	case m <- record.Message:
	default: // a test that has failed no longer reads
	}
	return nil
}

func checkRebuildBackOff(t *testing.T, factory backend.Factory) {
	var (
		f     flakyFactory
		clock looptest.Clock
	)
	log, config := make(messageLog, 16), f.config(factory)
	config.Clock, config.Logger = clock.Now, slog.New(log)
	l := looptest.Start(t, config)
	w := newRawConn(t, "tcp", l, (*rawConn).write)
	looptest.On(t, l, w.open)
	f.refuse.Store(true)
	looptest.On(t, l, func() { f.emptyWaits.Store(1 << 30) })
	for failures := range int64(2) {
		assert.Contains(t, looptest.Await(t, log), "keeping the old one")
		left := f.emptyWaits.Load()
		looptest.Until(t, "more waits have ended early", func() bool { return f.emptyWaits.Load() < left-3 })
		assert.Equal(t, 2+failures, f.attempts.Load(), "it does not try again at once")
		f.refuse.Store(failures == 0)
		clock.Advance(time.Minute)
	}
	assert.Contains(t, looptest.Await(t, log), "rebuilding")
	f.emptyWaits.Store(0)
	rig.Exchange(t, w.peer, "x", "x")
}

// A loop that always has tasks never sleeps, and must notice a failure all the same.
func checkRebuildWhileBusy(t *testing.T, factory backend.Factory) {
	var (
		f      flakyFactory
		broken atomic.Bool
	)
	f.Wait = func(inner backend.Backend, timeout time.Duration) (backend.Outcome, error) {
		if broken.Load() && f.attempts.Load() == 1 {
			return backend.Nothing, errors.New("broken on purpose")
		}
		return inner.Wait(timeout)
	}
	l := looptest.Start(t, f.config(factory))
	w := newRawConn(t, "tcp", l, (*rawConn).write)
	var again func()
	again = func() { _ = l.Execute(again) } // until the shutdown refuses it
	looptest.On(t, l, func() {
		w.open()
		again()
		broken.Store(true)
	})
	rig.Exchange(t, w.peer, "x", "x")
	assert.EqualValues(t, 1, l.Stats().Rebuilds)
}

func checkRebuildWithConnections(t *testing.T, factory backend.Factory) {
	var f flakyFactory
	l := looptest.Start(t, f.config(factory))
	address := rig.ListenWith(t, l, rig.Reply)
	const clients = 4
	stream := rig.SeededBytes(rig.Effort(1<<20, 256<<10))
	// Every wait from here on ends early, so each pause brings a rebuild, and input
	// arrives during some of them.
	looptest.On(t, l, func() { f.emptyWaits.Store(1 << 40) })
	var peers []net.Conn
	for chunk := range slices.Chunk(stream, 64<<10) {
		if len(peers) < clients {
			peers = append(peers, rig.RawDial(t, address)) // the listener carries on too
		}
		rebuilds := l.Stats().Rebuilds
		for _, peer := range peers {
			rig.PeerWrites(t, peer, string(chunk[:100]))
		}
		looptest.Until(t, "the backend is rebuilt", func() bool { return l.Stats().Rebuilds > rebuilds })
		for _, peer := range peers {
			rig.PeerWrites(t, peer, string(chunk[100:]))
		}
		for _, peer := range peers {
			require.True(t, string(chunk) == rig.PeerReads(t, peer, len(chunk)), "the echo differs")
		}
	}
}
