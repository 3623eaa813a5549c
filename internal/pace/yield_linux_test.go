package pace

import (
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func openOnOneProcessor(t *testing.T) *Yielder {
	withProcessors(t, 1)
	y := new(Yielder)
	require.NoError(t, y.Open())
	t.Cleanup(func() { assert.NoError(t, y.Close()) })
	return y
}

func TestBreatheYieldsToAWaitingGoroutine(t *testing.T) {
	y := openOnOneProcessor(t)
	var ran atomic.Bool
	go ran.Store(true)
	for range 10 { // the scheduler may pick the yielding goroutine again
		y.Breathe(0)
	}
	assert.True(t, ran.Load())
	for tries := 0; y.InCompany() && tries < 100*patience; tries++ {
		y.Wanted()
	}
	assert.False(t, y.InCompany())
}

func TestSleepPutsOffTheNextBreath(t *testing.T) {
	y := openOnOneProcessor(t)
	y.Breathe(0)
	assert.False(t, y.Due(sharedInterval-1))
	assert.True(t, y.Due(aloneInterval))
	y.Slept(time.Second)
	assert.False(t, y.Due(time.Second))
	assert.True(t, y.Due(time.Second+aloneInterval))
}

func TestBreatheLetsTheRuntimePollTheNetwork(t *testing.T) {
	y := openOnOneProcessor(t)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer func() { assert.NoError(t, reader.Close()) }()
	defer func() { assert.NoError(t, writer.Close()) }()
	var read atomic.Int64
	go func() {
		for b := make([]byte, 1); ; read.Add(1) {
			if _, err := reader.Read(b); err != nil {
				return
			}
		}
	}()
	// Left to itself the runtime polls every 10 ms, which is thousands of breaths.
	const messages = 20
	breaths := 0
	for sent := range int64(messages) {
		_, err := writer.Write([]byte{0})
		require.NoError(t, err)
		for ; read.Load() == sent; breaths++ {
			y.Breathe(time.Duration(breaths) * aloneInterval)
		}
	}
	assert.Less(t, breaths, 10*messages)
}
