package looprules

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

var wheelRules = []rule{
	{"Order/Wheel/Precision", checkWheelPrecision},
	{"Order/Wheel/ResetAndStop", checkWheelResetAndStop},
	{"Order/Wheel/Many", checkWheelMany},
}

func checkWheelPrecision(t *testing.T, factory backend.Factory) {
	const tick = 10 * msec
	s := startStepper(t, factory, loop.Config{WheelTick: tick})
	timeout := s.NewTimeout(s.task("timeout", 0))
	for _, delay := range []time.Duration{1, tick - 1, tick, 25 * msec, time.Minute, 24 * time.Hour} {
		s.on(func() { timeout.Reset(delay) })
		sleep := s.step()
		assert.GreaterOrEqual(t, sleep, delay, "it does not tick on the way")
		assert.LessOrEqual(t, sleep, delay+tick)
		assert.Empty(t, s.pass(delay-1))
		assert.Equal(t, []string{"timeout"}, s.pass(sleep-delay+1))
		assert.Equal(t, backend.Forever, s.step())
		s.clock.Advance(3 * msec)
	}
}

func checkWheelResetAndStop(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{WheelTick: msec})
	later, sooner, stopped := s.NewTimeout(s.task("later", 0)), s.NewTimeout(s.task("sooner", 0)), s.NewTimeout(s.task("stopped", 0))
	s.on(func() {
		assert.False(t, stopped.Stop())
		for _, timeout := range []*loop.Timeout{later, stopped, sooner} {
			timeout.Reset(time.Second)
		}
		later.Reset(time.Minute)
		sooner.Reset(10 * msec)
		assert.True(t, stopped.Stop())
	})
	assert.Equal(t, []string{"sooner"}, s.pass(11*msec))
	assert.Empty(t, s.pass(59*time.Second))
	assert.Equal(t, []string{"later"}, s.pass(time.Second))

	s.on(func() {
		later.Reset(0)
		stopped.Reset(0)
	})
	require.NoError(t, s.Execute(func() { // by now both wait behind this task
		later.Reset(time.Second)
		assert.True(t, stopped.Stop())
	}))
	assert.Empty(t, s.pass(msec))
	s.on(func() { assert.True(t, later.Stop()) })
	assert.Equal(t, backend.Forever, s.step(), "an empty wheel does not tick")
}

func checkWheelMany(t *testing.T, factory backend.Factory) {
	const tick, span = 10 * msec, 30 * time.Second
	s := startStepper(t, factory, loop.Config{WheelTick: tick})
	random := rand.New(rand.NewPCG(3, 4))
	count, fired, mistimed := rig.Effort(100_000, 5000), 0, 0
	s.on(func() {
		for range count {
			deadline := time.Duration(random.Int64N(int64(span)))
			s.NewTimeout(func() {
				if fired++; s.clock.Now() < deadline || s.clock.Now() > deadline+tick {
					mistimed++
				}
			}).Reset(deadline)
		}
	})
	// The loop sleeps for as long as it asks to, without the cost of stepping.
	done := make(chan struct{})
	s.tap.Wait = func(inner backend.Backend, timeout time.Duration) (backend.Outcome, error) {
		if timeout > 0 {
			s.clock.Advance(timeout)
			return backend.TimedOut, nil
		}
		if timeout == backend.Forever {
			s.tap.Wait = nil
			close(done)
		}
		return inner.Wait(timeout)
	}
	s.unleash()
	looptest.Await(t, done)
	assert.Equal(t, count, fired)
	assert.Zero(t, mistimed)
}
