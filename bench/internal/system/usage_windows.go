package system

import (
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// CPUTime returns what all threads of a process have used, or zero if it is gone.
func CPUTime(pid int) time.Duration {
	var created, exited, kernel, user windows.Filetime
	_ = query(pid, func(process windows.Handle) error {
		return windows.GetProcessTimes(process, &created, &exited, &kernel, &user)
	})
	ticks := func(t windows.Filetime) time.Duration {
		return time.Duration(t.HighDateTime)<<32 | time.Duration(t.LowDateTime)
	}
	return (ticks(kernel) + ticks(user)) * 100 * time.Nanosecond
}

var getProcessMemoryInfo = windows.NewLazySystemDLL("psapi.dll").NewProc("GetProcessMemoryInfo")

// memoryCounters is PROCESS_MEMORY_COUNTERS. Windows is told its size, and fills it
// within the call.
type memoryCounters struct {
	_          [2]uint32
	_          uintptr
	workingSet uintptr
	_          [6]uintptr
}

// ResidentBytes returns the size of a process's working set.
func ResidentBytes(pid int) (int, error) {
	var counters memoryCounters
	err := query(pid, func(process windows.Handle) error {
		if ok, _, err := getProcessMemoryInfo.Call(uintptr(process), uintptr(unsafe.Pointer(&counters)), unsafe.Sizeof(counters)); ok == 0 {
			return os.NewSyscallError("GetProcessMemoryInfo", err)
		}
		return nil
	})
	return int(counters.workingSet), err
}

func query(pid int, ask func(windows.Handle) error) error {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_INFORMATION|windows.PROCESS_VM_READ, false, uint32(pid))
	if err != nil {
		return os.NewSyscallError("OpenProcess", err)
	}
	return errors.Join(ask(process), windows.CloseHandle(process))
}
