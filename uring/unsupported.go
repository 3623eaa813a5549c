//go:build !linux

package uring

import (
	"errors"
	"fmt"

	"github.com/fairloop/fairloop/backend"
)

var errNeedsLinux = fmt.Errorf("io_uring needs Linux: %w", errors.ErrUnsupported)

func open(Config) (backend.Backend, error) { return nil, errNeedsLinux }

// Probe fails: io_uring exists only on Linux. It is goroutine-safe.
func Probe() ([]Feature, error) { return nil, errNeedsLinux }
