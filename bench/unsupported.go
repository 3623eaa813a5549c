//go:build !linux

package bench

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"time"
)

var errNotLinux = fmt.Errorf("the benchmark needs Linux: %w", errors.ErrUnsupported)

func allowedCPUs() ([]int, error)        { return nil, errNotLinux }
func startPinned(*exec.Cmd, []int) error { return errNotLinux }
func pollableStdin() (*os.File, error)   { return nil, errNotLinux }
func suspend(*os.Process) error          { return errNotLinux }
func resume(*os.Process) error           { return errNotLinux }

func connect(netip.AddrPort) (int32, error) { return 0, errNotLinux }

// CPUTime is always zero here.
func CPUTime(int) time.Duration { return 0 }
