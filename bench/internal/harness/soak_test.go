package harness

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/bench/internal/metric"
)

func TestSoakFailsOnALeak(t *testing.T) {
	flat := []int{90 * metric.MiB, 50 * metric.MiB, 99 * metric.MiB, 60 * metric.MiB, 200 * metric.MiB, 70 * metric.MiB}
	require.NoError(t, judgeSoak(9, 9, flat))
	require.ErrorContains(t, judgeSoak(9, 10, flat), "descriptors leaked")
	require.ErrorContains(t, judgeSoak(9, 9, []int{50 * metric.MiB, 100 * metric.MiB, 150 * metric.MiB}), "memory grew")
}
