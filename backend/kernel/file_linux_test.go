package kernel

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// The last close of such a file frees its blocks, so a loop must not be the one to make it.
func TestAFileWithoutANameIsClosedElsewhere(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	original, err := os.Create(filepath.Join(t.TempDir(), "file"))
	require.NoError(t, err)
	defer original.Close()
	require.NoError(t, os.Remove(original.Name()))

	// On one processor nobody else runs before the look, unless the caller is preempted.
	for range 100 {
		kept, err := Network{}.KeepFile(original)
		require.NoError(t, err)
		isOpen := func() bool {
			_, _, errno := unix.RawSyscall(unix.SYS_FCNTL, uintptr(kept.(file)), unix.F_GETFD, 0)
			return errno == 0
		}
		require.NoError(t, kept.Close())
		if isOpen() {
			require.Eventually(t, func() bool { return !isOpen() }, time.Minute, time.Millisecond, "nobody closes it")
			return
		}
	}
	t.Error("the caller closes it")
}
