// Package posix gives the socket errors of Windows the errnos that they have on Unix, so
// that a test such as errors.Is(err, syscall.ECONNRESET) means the same everywhere.
package posix

import (
	"errors"
	"os"
	"syscall"
)

// Error changes an error of package net, in place, so that errors.Is finds both errnos in it.
// It is goroutine-safe while nothing else has err.
func Error(err error) error {
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		if native, ok := errors.AsType[syscall.Errno](call.Err); ok && Errno(native) != native {
			call.Err = twoErrnos{native}
		}
	}
	return err
}

type twoErrnos struct{ syscall.Errno }

func (e twoErrnos) Unwrap() error { return e.Errno }

func (e twoErrnos) Is(target error) bool { return errors.Is(Errno(e.Errno), target) }
