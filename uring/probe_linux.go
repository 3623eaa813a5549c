package uring

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// A kernel that accepts DEFER_TASKRUN (6.1) also has multishot receive and
// buffer rings, which are older and have no feature bit.
const setupFlags = setupSubmitAll | setupTaskrunFlag | setupSingleIssuer | setupDeferTaskrun

var featureBits = []struct {
	name     string
	bit      uint32
	required bool
}{
	{"SINGLE_MMAP", featSingleMmap, true},
	{"NODROP", featNoDrop, true},
	{"FAST_POLL", featFastPoll, true},
	{"EXT_ARG", featExtArg, true},
	{"CQE_SKIP", featCQESkip, true},
	{"NO_IOWAIT", featNoIOWait, false},
}

// Probe sets up a real ring and reports the features that the backend uses. Its
// error is the one that [New] would return. It is goroutine-safe.
func Probe() ([]Feature, error) {
	opened, err := New()
	if err != nil {
		return nil, err
	}
	b := opened.(*ringBackend)
	features := []Feature{{"DEFER_TASKRUN", true, true}, {"PBUF_RING", true, true}} // New fails without these
	for _, f := range featureBits {
		features = append(features, Feature{f.name, f.required, b.ring.features&f.bit != 0})
	}
	return features, b.Close(nil)
}

func checkFeatures(have uint32) error {
	for _, f := range featureBits {
		if f.required && have&f.bit == 0 {
			return fmt.Errorf("no %s feature: %w", f.name, unix.EINVAL)
		}
	}
	return nil
}

// explain adds the likely cause of a failed set-up, and its cure.
func explain(err error) error {
	var advice string
	switch {
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.EACCES):
		advice = "a seccomp profile (such as Docker's default) or a security module forbids it; allow io_uring_setup, io_uring_enter and io_uring_register"
		setting, _ := os.ReadFile("/proc/sys/kernel/io_uring_disabled") // absent before Linux 6.6
		if value := strings.TrimSpace(string(setting)); value != "" && value != "0" {
			advice = "the sysctl kernel.io_uring_disabled is " + value + "; set it to 0"
		}
	case errors.Is(err, unix.ENOSYS):
		advice = "the kernel lacks it, or a seccomp profile or sandbox hides it; use Linux 6.1 or later, and allow the io_uring system calls"
	case errors.Is(err, unix.EINVAL):
		advice = "the kernel or sandbox is too old; use Linux 6.1 or later"
	case errors.Is(err, unix.ENOMEM):
		advice = "rings count against the memlock limit; raise it (ulimit -l)"
	default:
		return fmt.Errorf("io_uring is unavailable: %w", err)
	}
	return fmt.Errorf("io_uring is unavailable (%w): %s", err, advice)
}
