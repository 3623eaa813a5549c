//go:build !linux

package client

import (
	"errors"
	"fmt"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

func echoBursts(workload.Job, func()) (metric.Sample, error) {
	return nil, fmt.Errorf("sending bursts of datagrams needs Linux: %w", errors.ErrUnsupported)
}
