//go:build (unix && !linux) || windows

package portable

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"github.com/fairloop/fairloop/backend"
)

// setOptions sets the options that come before a bind or a connect. Those of TCP come
// afterwards, from tune.
func setOptions(fd uintptr, tcp bool, o backend.Options) error {
	switch {
	case tcp && o.UserTimeout > 0:
		return fmt.Errorf("portable: UserTimeout needs Linux: %w", errors.ErrUnsupported)
	case o.ReusePort && reusePort == 0:
		return fmt.Errorf("portable: %s has no ReusePort: %w", runtime.GOOS, errors.ErrUnsupported)
	}
	for _, option := range []struct {
		wanted      bool
		label       string
		name, value int
	}{
		{o.ReusePort, "SO_REUSEPORT", reusePort, 1},
		{o.ReceiveBuffer > 0, "SO_RCVBUF", syscall.SO_RCVBUF, o.ReceiveBuffer},
		{o.SendBuffer > 0, "SO_SNDBUF", syscall.SO_SNDBUF, o.SendBuffer},
	} {
		if !option.wanted {
			continue
		}
		if err := syscall.SetsockoptInt(descriptor(fd), syscall.SOL_SOCKET, option.name, option.value); err != nil {
			return os.NewSyscallError("setsockopt "+option.label, err)
		}
	}
	return nil
}
