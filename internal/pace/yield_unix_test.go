//go:build unix

package pace

import (
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSleepPutsOffTheNextYield(t *testing.T) {
	var y Yielder
	y.Slept(time.Second)
	assert.False(t, y.Due(time.Second+aloneSlice/2))
	y.Slept(realSleep - 1)
	assert.False(t, y.Due(time.Second+aloneSlice))
	assert.True(t, y.Due(time.Second+aloneSlice+realSleep), "a very short sleep begins no new slice")
}

func TestYieldLetsTheRuntimePollTheNetwork(t *testing.T) {
	withProcessors(t, 1)
	var y Yielder
	require.NoError(t, y.Open())
	defer func() { assert.NoError(t, y.Close()) }()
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
	// Left to itself the runtime polls every 10 ms, which is thousands of yields.
	const messages = 20
	yields, now := 0, time.Duration(0)
	for sent := range int64(messages) {
		_, err := writer.Write([]byte{0})
		require.NoError(t, err)
		for ; read.Load() == sent; yields++ {
			now += aloneSlice
			require.True(t, y.Due(now))
			y.Yield(func() time.Duration { return now })
		}
	}
	assert.Less(t, yields, 10*messages)
}
