//go:build !linux

package system

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// CanPin reports whether processes can be pinned and suspended here, and whether
// the load generator can run.
const CanPin = false

var errNotLinux = fmt.Errorf("this part of the benchmark needs Linux: %w", errors.ErrUnsupported)

// AllowedCPUs numbers the cores.
func AllowedCPUs() ([]int, error) {
	cpus := make([]int, runtime.NumCPU())
	for i := range cpus {
		cpus[i] = i
	}
	return cpus, nil
}

// StartPinned starts cmd, and leaves the choice of cores to the system.
func StartPinned(cmd *exec.Cmd, _ []int) error { return cmd.Start() }

// PollableStdin returns standard input as it is.
func PollableStdin() (*os.File, error) { return os.Stdin, nil }

// Discard waits for input, and drops it.
func Discard(conn *net.TCPConn, scratch []byte) (int, error) { return conn.Read(scratch) }

// Suspend needs Linux.
func Suspend(*os.Process) error { return errNotLinux }

// Resume needs Linux.
func Resume(*os.Process) error { return errNotLinux }

// Connect needs Linux.
func Connect(netip.AddrPort) (int32, error) { return 0, errNotLinux }

// Duplicate needs Linux.
func Duplicate(syscall.Conn) (int32, error) { return 0, errNotLinux }

// Descriptors needs Linux.
func Descriptors(int) (int, error) { return 0, errNotLinux }
