// Package uring implements [backend.Backend] on io_uring, without cgo.
//
// Receives are multishot, input lands in buffers provided to the
// kernel, and all of a phase's sends share one system call. The ring defers the
// kernel's work until the loop asks for it, which needs Linux 6.1 and ties the
// goroutine to its thread.
//
// Building with "-tags giouring -ldflags=-checklinkname=0" drives the ring
// through github.com/pawelgaczynski/giouring instead of golang.org/x/sys.
package uring

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"

	"github.com/fairloop/fairloop/backend"
)

// Config sizes a ring. The zero value has the defaults. A size that is too
// small only costs speed.
type Config struct {
	// Entries is the length of the submission queue, a power of two up to 4,096.
	// The default is 256.
	Entries int
	// Buffers is the number of 4 KiB receive buffers, a power of two up to
	// 4,096. The default is 256.
	Buffers int
}

const (
	defaultSize = 256
	maxSize     = 4096
)

// New returns an io_uring backend of the default size, and locks the calling
// goroutine to its thread until the backend is closed. An error names the cause
// and its cure. It is goroutine-safe.
func New() (backend.Backend, error) { return Config{}.New() }

// New is like the function [New], with these sizes. It is a [backend.Factory],
// and is goroutine-safe.
func (c Config) New() (backend.Backend, error) {
	c.Entries, c.Buffers = cmp.Or(c.Entries, defaultSize), cmp.Or(c.Buffers, defaultSize)
	if err := errors.Join(checkSize("Entries", c.Entries), checkSize("Buffers", c.Buffers)); err != nil {
		return nil, err
	}
	return open(c)
}

func checkSize(field string, size int) error {
	if size < 0 || size > maxSize || bits.OnesCount(uint(size)) != 1 {
		return fmt.Errorf("io_uring: Config.%s is %d, which is not a power of two up to %d", field, size, maxSize)
	}
	return nil
}

// A Feature is something that the kernel's io_uring may offer.
type Feature struct {
	Name      string
	Required  bool
	Available bool
}
