//go:build unix && !linux

package system

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// CPUTime returns what all threads of a process have used, or zero if it is gone.
func CPUTime(pid int) time.Duration {
	var own syscall.Rusage
	if pid == os.Getpid() && syscall.Getrusage(syscall.RUSAGE_SELF, &own) == nil {
		return time.Duration(syscall.TimevalToNsec(own.Utime) + syscall.TimevalToNsec(own.Stime))
	}
	used, _ := ps(pid, "time")
	return used.duration()
}

// ResidentBytes returns how much of a process is in memory.
func ResidentBytes(pid int) (int, error) {
	field, err := ps(pid, "rss")
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.Atoi(string(field))
	return kibibytes << 10, err
}

type psField string

// ps is the one way to ask about another process that these systems share without cgo.
func ps(pid int, name string) (psField, error) {
	out, err := exec.Command("ps", "-o", name+"=", "-p", strconv.Itoa(pid)).Output()
	if err != nil {
		return "", fmt.Errorf("ps: %w", err)
	}
	return psField(bytes.TrimSpace(out)), nil
}

// duration reads [hours:]minutes:seconds, where the seconds may have a fraction.
func (f psField) duration() time.Duration {
	var seconds float64
	for part := range strings.SplitSeq(string(f), ":") {
		value, _ := strconv.ParseFloat(strings.Replace(part, ",", ".", 1), 64) // zero if the process is gone
		seconds = 60*seconds + value
	}
	return time.Duration(seconds * float64(time.Second))
}
