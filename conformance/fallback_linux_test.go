package conformance

import (
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

// inOwnProcess runs body in a child, for a test that restricts its process for good.
func inOwnProcess(t *testing.T, body func()) {
	const variable = "FAIRLOOP_TEST_CHILD"
	if os.Getenv(variable) == t.Name() {
		body()
		return
	}
	program, err := os.Executable()
	require.NoError(t, err)
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	child := exec.CommandContext(t.Context(), program, "-test.v", "-test.timeout=2m", "-test.run="+pattern)
	child.Env = append(os.Environ(), variable+"="+t.Name(), "GORACE=atexit_sleep_ms=0")
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS: "+t.Name()+" ")
}

// forbid makes a system call fail in every thread, as a container's profile does.
func forbid(t *testing.T, call uint32, errno syscall.Errno) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread() // the two calls must come from one thread
	defer runtime.UnlockOSThread()
	require.NoError(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	stubborn, _, failure := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	require.Zero(t, failure)
	require.Zero(t, stubborn, "a thread did not take the filter")
}

func requireEcho(t *testing.T, l *loop.Loop) {
	rig.Exchange(t, rig.RawDial(t, rig.ListenWith(t, l, rig.Reply)), "ping", "ping")
}

func TestFallback(t *testing.T) {
	looptest.Require(t, backend.Uring)
	t.Run("NotNeeded", func(t *testing.T) {
		for asked, want := range map[backend.Kind]backend.Kind{backend.Auto: backend.Uring, backend.Uring: backend.Uring, backend.Epoll: backend.Epoll} {
			l := looptest.Start(t, loop.Config{Backend: asked})
			assert.Equal(t, want, l.Backend())
			assert.NoError(t, l.FallbackReason())
		}
	})
	for _, c := range []struct {
		name  string
		call  uint32
		errno syscall.Errno
		cure  string
	}{
		{"SetupEPERM", unix.SYS_IO_URING_SETUP, unix.EPERM, "seccomp profile"},
		{"SetupENOSYS", unix.SYS_IO_URING_SETUP, unix.ENOSYS, "Linux 6.1 or later"},
		{"SetupEINVAL", unix.SYS_IO_URING_SETUP, unix.EINVAL, "too old"},
		{"SetupENOMEM", unix.SYS_IO_URING_SETUP, unix.ENOMEM, "memlock"},
		{"RegisterEPERM", unix.SYS_IO_URING_REGISTER, unix.EPERM, "seccomp profile"},
		{"EnterEPERM", unix.SYS_IO_URING_ENTER, unix.EPERM, "seccomp profile"},
	} {
		t.Run(c.name, func(t *testing.T) {
			inOwnProcess(t, func() {
				looptest.CheckLeaks(t)
				forbid(t, c.call, c.errno)
				l := looptest.Start(t, loop.Config{})
				assert.Equal(t, backend.Epoll, l.Backend())
				requireEcho(t, l)
				_, byName := loop.New(loop.Config{Backend: backend.Uring})
				for _, err := range []error{l.FallbackReason(), byName} {
					assert.ErrorIs(t, err, c.errno)
					assert.ErrorContains(t, err, c.cure)
				}
			})
		})
	}
}

func TestManyRingsFitTheDefaultMemlockLimit(t *testing.T) {
	looptest.Require(t, backend.Uring)
	inOwnProcess(t, func() {
		require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 8 << 20, Max: 8 << 20}))
		if os.Getuid() == 0 {
			// Root is exempt. The limit is per user, and the kernel frees an earlier
			// run's rings in its own time, so each run is another user.
			require.NoError(t, syscall.Setuid(60000+os.Getpid()%5000))
		}
		g := looptest.StartGroup(t, loop.GroupConfig{Config: loop.Config{Backend: backend.Uring}, Loops: 64})
		for _, l := range g.Loops() {
			requireEcho(t, l)
		}
	})
}
