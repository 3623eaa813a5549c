//go:build !linux

package epoll

import (
	"errors"
	"fmt"

	"github.com/fairloop/fairloop/backend"
)

// New fails: epoll exists only on Linux. It is goroutine-safe.
func New() (backend.Backend, error) {
	return nil, fmt.Errorf("epoll needs Linux: %w", errors.ErrUnsupported)
}
