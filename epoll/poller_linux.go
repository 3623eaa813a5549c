package epoll

import (
	"errors"
	"math"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/internal/sys"
)

// maxEvents bounds the events of one poll, and the sockets of one round.
const maxEvents = 128

// longestSleep fits the 32-bit seconds of some systems. The loop then sleeps again.
const longestSleep = math.MaxInt32 * time.Second

// timerToken is the one token that is not a slot.
const timerToken = -1

// A poller is an epoll set that a goroutine can sleep on through Go's poller.
//
// Go's poller watches the porch, a second set that holds the first and is armed
// for one event before each sleep. Were it to watch the sockets' set itself,
// every packet for a busy loop would also wake an idle thread of the runtime.
//
// Its raw system calls cannot wait. Each converts its pointer within the call, as package
// unsafe requires, and the kernel keeps none of them.
type poller struct {
	sockets, porch int32
	timer          int32 // a timerfd, since Go's poller rounds up to a millisecond
	timerArmed     bool

	porchFile *os.File
	porchConn syscall.RawConn
	onPorch   func(uintptr) bool // checkPorch, bound once so that sleeping does not allocate
	parked    bool
	parkErrno syscall.Errno

	events [maxEvents]unix.EpollEvent
}

func newPoller() (*poller, error) {
	p := &poller{sockets: -1, porch: -1, timer: -1}
	p.onPorch = p.checkPorch
	if err := p.open(); err != nil {
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

func (p *poller) open() (err error) {
	timer, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	p.timer = int32(timer)
	for _, set := range []*int32{&p.sockets, &p.porch} {
		fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err != nil {
			return os.NewSyscallError("epoll_create1", err)
		}
		*set = int32(fd)
	}
	for _, errno := range []syscall.Errno{
		p.control(unix.EPOLL_CTL_ADD, p.timer, unix.EPOLLIN|unix.EPOLLET, timerToken),
		control(p.porch, unix.EPOLL_CTL_ADD, p.sockets, unix.EPOLLONESHOT, 0),
	} {
		if errno != 0 {
			return os.NewSyscallError("epoll_ctl", errno)
		}
	}
	// os.NewFile hands only non-blocking descriptors to Go's poller.
	if err := unix.SetNonblock(int(p.porch), true); err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	p.porchFile = os.NewFile(uintptr(p.porch), "epoll")
	p.porchConn, err = p.porchFile.SyscallConn()
	return err
}

func (p *poller) close() error {
	for _, fd := range []int32{p.sockets, p.timer} {
		if fd >= 0 {
			sys.Close(fd)
		}
	}
	if p.porchFile != nil {
		return p.porchFile.Close()
	}
	if p.porch >= 0 {
		sys.Close(p.porch)
	}
	return nil
}

func (p *poller) control(action int, fd int32, events uint32, token int32) syscall.Errno {
	if errno := sys.Fault(sys.CallEpollControl); errno != 0 {
		return errno
	}
	return control(p.sockets, action, fd, events, token)
}

func control(set int32, action int, fd int32, events uint32, token int32) syscall.Errno {
	event := unix.EpollEvent{Events: events, Fd: token}
	_, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_CTL, uintptr(set), uintptr(action), uintptr(fd), uintptr(unsafe.Pointer(&event)), 0, 0)
	return errno
}

// wake ends the current or next sleep, and is goroutine-safe. It readies the
// goroutine through the scheduler. An eventfd would go unseen for up to 10 ms
// whenever no thread happens to be in Go's poller.
func (p *poller) wake() {
	_ = p.porchFile.SetReadDeadline(time.Unix(1, 0)) // it fails only on a closed file
}

// wait returns the pending events, after sleeping for them unless timeout is zero,
// and whether a wake or a signal ended it.
func (p *poller) wait(timeout time.Duration) (events []unix.EpollEvent, woken bool, err error) {
	if timeout != 0 {
		if woken, err = p.sleep(timeout); woken || err != nil {
			return nil, woken, err
		}
	}
	var n uintptr
	errno := sys.Fault(sys.CallEpollWait)
	if errno == 0 {
		n, _, errno = unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.sockets), uintptr(unsafe.Pointer(&p.events)), maxEvents, 0, 0, 0)
	}
	switch errno {
	case 0:
		return p.events[:n], false, nil
	case unix.EINTR:
		return nil, true, nil
	default:
		return nil, false, os.NewSyscallError("epoll_pwait", errno)
	}
}

func (p *poller) sleep(timeout time.Duration) (woken bool, err error) {
	if timeout > 0 || p.timerArmed {
		// A zero value disarms the timer. Either way a past expiry is forgotten.
		setting := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(min(max(timeout, 0), longestSleep)))}
		_, _, errno := unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(p.timer), 0, uintptr(unsafe.Pointer(&setting)), 0, 0, 0)
		if errno != 0 {
			return false, os.NewSyscallError("timerfd_settime", errno)
		}
		p.timerArmed = timeout > 0
	}
	p.parked, p.parkErrno = false, 0
	if err = p.porchConn.Read(p.onPorch); p.parked {
		p.leavePorch()
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return true, p.porchFile.SetReadDeadline(time.Time{})
	case p.parkErrno != 0:
		return false, os.NewSyscallError("epoll_ctl", p.parkErrno)
	default:
		return false, err
	}
}

// checkPorch is called before and after the goroutine parks, and returns true to
// end the sleep. Arming the porch while events are pending fires it at once.
func (p *poller) checkPorch(uintptr) bool {
	if p.parked {
		return true
	}
	p.parked = true
	p.parkErrno = control(p.porch, unix.EPOLL_CTL_MOD, p.sockets, unix.EPOLLIN|unix.EPOLLONESHOT, 0)
	return p.parkErrno != 0
}

// leavePorch disarms the porch and leaves it empty, since arming it raises no new
// edge while an event is still on it. Taking the event does both, if there is one.
func (p *poller) leavePorch() {
	if !p.takePorchEvent() {
		_ = control(p.porch, unix.EPOLL_CTL_MOD, p.sockets, unix.EPOLLONESHOT, 0) // left armed, it only costs speed
		p.takePorchEvent()
	}
}

func (p *poller) takePorchEvent() bool {
	n, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.porch), uintptr(unsafe.Pointer(&p.events)), 1, 0, 0, 0)
	return n == 1
}
