package sys

import (
	"sync/atomic"
	"syscall"
)

// A Call names a system call that tests can make fail.
type Call uint8

// The calls that consult the fault hook.
const (
	CallAccept Call = iota
	CallReceive
	CallSend
	CallSendFile
	CallSplice
	CallReceiveDatagrams
	CallSendDatagrams
	CallEpollWait
	CallEpollControl
	CallRingEnter
)

var faultHook atomic.Pointer[func(Call) syscall.Errno]

// InjectFaults makes each call fail with the errno that hook returns, if that is
// not zero, until restore is called. It is goroutine-safe, as hook must be.
func InjectFaults(hook func(Call) syscall.Errno) (restore func()) {
	faultHook.Store(&hook)
	return func() { faultHook.Store(nil) }
}

// Fault returns the errno that a test wants from call, or zero.
func Fault(call Call) syscall.Errno {
	if hook := faultHook.Load(); hook != nil {
		return (*hook)(call)
	}
	return 0
}
