package loop_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

func TestBadConfigIsRefused(t *testing.T) {
	looptest.CheckLeaks(t)
	for want, config := range map[string]loop.Config{
		"I/O ratio -1 is outside 1 to 100":  {IORatio: -1},
		"I/O ratio 101 is outside 1 to 100": {IORatio: 101},
		"queue size -1":                     {QueueSize: -1},
		"queue size 268435457":              {QueueSize: 1<<28 + 1},
		"wheel tick -1ns":                   {WheelTick: -1},
		"quiet period -1ns":                 {QuietPeriod: -1},
		"unknown backend Kind(7)":           {Backend: 7},
		"the factory's own":                 {NewBackend: func() (backend.Backend, error) { return nil, errors.New("the factory's own") }},
	} {
		_, err := loop.New(config)
		assert.ErrorContains(t, err, want)
		_, err = loop.NewGroup(loop.GroupConfig{Config: config})
		assert.ErrorContains(t, err, want)
	}
	for want, config := range map[string]loop.GroupConfig{"-1 loops": {Loops: -1}, "unknown balance": {Balance: 2}} {
		_, err := loop.NewGroup(config)
		assert.ErrorContains(t, err, want)
	}
	for want, config := range map[string]loop.PoolConfig{"-1 workers": {Workers: -1}, "queue of -1": {QueueSize: -1}} {
		_, err := loop.NewPool(config)
		assert.ErrorContains(t, err, want)
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	l := looptest.Start(t, loop.Config{})
	for _, submit := range []func(func()) error{l.Execute, l.ExecuteLazy, l.ExecuteTail, l.Dispatch, l.OnShutdown} {
		assert.ErrorIs(t, submit(nil), loop.ErrNilTask)
		looptest.On(t, l, func() { assert.ErrorIs(t, submit(nil), loop.ErrNilTask) })
	}
	_, err := l.Schedule(0, nil)
	assert.ErrorIs(t, err, loop.ErrNilTask)
	_, err = loop.Call[int](t.Context(), l, nil)
	assert.ErrorIs(t, err, loop.ErrNilTask)
	_, err = l.ScheduleAtFixedRate(0, 0, func() {})
	assert.ErrorContains(t, err, "period 0s is not positive")
	_, err = l.ScheduleWithFixedDelay(0, -1, func() {})
	assert.ErrorContains(t, err, "period -1ns is not positive")
}

func TestZeroConfig(t *testing.T) {
	l, other := looptest.Start(t, loop.Config{}), looptest.Start(t, loop.Config{})
	assert.Equal(t, 50, l.IORatio())
	assert.NotEqual(t, l.Name(), other.Name())
	looptest.Block(t, l)
	accepted := 0
	for accepted <= 1<<20 && l.Execute(func() {}) == nil {
		accepted++
	}
	require.Equal(t, 1<<20, accepted)
}
