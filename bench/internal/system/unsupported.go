//go:build !linux

package system

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"time"
)

var errNotLinux = fmt.Errorf("the benchmark needs Linux: %w", errors.ErrUnsupported)

func AllowedCPUs() ([]int, error)        { return nil, errNotLinux }
func StartPinned(*exec.Cmd, []int) error { return errNotLinux }
func PollableStdin() (*os.File, error)   { return nil, errNotLinux }
func Suspend(*os.Process) error          { return errNotLinux }
func Resume(*os.Process) error           { return errNotLinux }

func Connect(netip.AddrPort) (int32, error) { return 0, errNotLinux }

// CPUTime is always zero here.
func CPUTime(int) time.Duration { return 0 }

func ResidentBytes(int) (int, error) { return 0, errNotLinux }
func Descriptors(int) (int, error)   { return 0, errNotLinux }

func Duplicate(syscall.Conn) (int32, error) { return 0, errNotLinux }

// Discard waits for input, and drops it.
func Discard(conn *net.TCPConn, scratch []byte) (int, error) { return conn.Read(scratch) }
