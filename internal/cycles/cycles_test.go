package cycles

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestCeilingIsNeverEarlyAndAtMostSlackLate(t *testing.T) {
	start := time.Now()
	clock := func() time.Duration { return time.Since(start) }
	var c Ceiling
	for range 200_000 {
		before := clock()
		ceiling := c.Read(clock, 0)
		if after := clock(); ceiling < before || ceiling > after+Slack {
			require.Failf(t, "out of bounds", "%v, read between %v and %v", ceiling, before, after)
		}
	}
}

func TestCeilingIsNotBeforeARecentReading(t *testing.T) {
	var c Ceiling
	now := time.Duration(0)
	for range 1000 { // as if the counter stood still through each hour
		now += time.Hour
		require.GreaterOrEqual(t, c.Read(func() time.Duration { return now }, now), now)
	}
}
