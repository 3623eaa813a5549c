package system

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/internal/sys"
)

// CanPin reports whether processes can be pinned and suspended here, and whether
// the load generator can run.
const CanPin = true

// AllowedCPUs returns the cores that this process may use.
func AllowedCPUs() ([]int, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// StartPinned starts cmd on the given cores, or with none, on this process's.
// A child inherits the affinity of the thread that forks it, so its runtime never
// sees another core. It does not outlive this process.
func StartPinned(cmd *exec.Cmd, cpus []int) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if len(cpus) == 0 {
		return cmd.Start()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, pinned unix.CPUSet
	for _, cpu := range cpus {
		pinned.Set(cpu)
	}
	if err := errors.Join(unix.SchedGetaffinity(0, &before), unix.SchedSetaffinity(0, &pinned)); err != nil {
		return os.NewSyscallError("sched_setaffinity", err)
	}
	return errors.Join(cmd.Start(), unix.SchedSetaffinity(0, &before))
}

// PollableStdin returns standard input as a file that waits in Go's poller. A
// blocking read would keep a server's only processor for up to 20 ms.
func PollableStdin() (*os.File, error) {
	if err := unix.SetNonblock(unix.Stdin, true); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(unix.Stdin), "stdin"), nil
}

// Suspend stops a process until Resume.
func Suspend(p *os.Process) error { return p.Signal(unix.SIGSTOP) }

// Resume lets it run again.
func Resume(p *os.Process) error { return p.Signal(unix.SIGCONT) }

// CPUTime returns what all threads of a process have used, or zero if it is gone.
func CPUTime(pid int) time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|2), &t) // as clock_getcpuclockid encodes it
	return time.Duration(t.Nano())
}

// Connect begins a TCP connection whose close is a reset, in the fewest calls.
func Connect(to netip.AddrPort) (int32, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	if err = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}); err == nil {
		err = unix.Connect(fd, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())})
	}
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return 0, errors.Join(os.NewSyscallError("connect", err), unix.Close(fd))
	}
	return int32(fd), nil
}

// ResidentBytes counts pages, since the total in /proc/PID/status lags.
func ResidentBytes(pid int) (int, error) {
	rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(rollup), "Rss:")
	var kibibytes int
	_, err = fmt.Sscan(rest, &kibibytes)
	return kibibytes << 10, err
}

// Descriptors counts those that a process has open.
func Descriptors(pid int) (int, error) {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	return len(entries), err
}

// Duplicate returns another descriptor for a socket, which Go's poller does not watch.
func Duplicate(conn syscall.Conn) (int32, error) { return sys.DuplicateOf(conn) }

// Discard waits for input on a TCP connection, and drops up to len(scratch) bytes of
// it in the kernel, without a copy.
func Discard(conn *net.TCPConn, scratch []byte) (n int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	waitErr := raw.Read(func(fd uintptr) bool {
		n, _, err = unix.Recvfrom(int(fd), scratch, unix.MSG_TRUNC)
		return !errors.Is(err, unix.EAGAIN)
	})
	if err = cmp.Or(waitErr, err); n == 0 && err == nil {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
