// Package system starts, pins and observes processes. Its functions are goroutine-safe.
package system

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// Spawn starts a program from a contestant's process, on the same cores and for
// no longer than that process lives.
func Spawn(cmd *exec.Cmd) error { return StartPinned(cmd, nil) }

// DescribeMachine names the processor, the system and the version of Go.
func DescribeMachine(cores int) string {
	// Either file may be missing, and then its part is empty.
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	_, model, _ := strings.Cut(string(cpuinfo), "model name\t: ")
	model, _, _ = strings.Cut(model, "\n")
	kernel := strings.TrimSpace(runtime.GOOS + " " + string(release))
	return fmt.Sprintf("%s, %d cores, %s, %s", cmp.Or(model, runtime.GOARCH), cores, kernel, runtime.Version())
}
