package looptest

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

// CheckLeaks fails the test if it leaves behind a descriptor, a goroutine or a
// ring's mapping. Call it first, so that it runs after every other cleanup, and
// only in a test that has the process to itself.
func CheckLeaks(t testing.TB) {
	t.Helper()
	if runtime.GOOS == "linux" { // the runtime opens its poller on first use, and keeps it
		reader, writer, err := os.Pipe()
		require.NoError(t, err)
		require.NoError(t, errors.Join(reader.Close(), writer.Close()))
	}

	goroutines, before := goleak.IgnoreCurrent(), resources()
	t.Cleanup(func() {
		if t.Failed() {
			return // it stopped halfway
		}
		var (
			leaked  []string
			running error
		)
		poll(func() bool {
			leaked = slices.DeleteFunc(resources(), func(r string) bool { return slices.Contains(before, r) })
			running = goleak.Find(goroutines, goleak.IgnoreAnyFunction("runtime.handleEvent")) // which js/wasm starts for a timer
			return len(leaked) == 0 && running == nil
		})
		assert.Empty(t, leaked, "leaked descriptors and mappings")
		assert.NoError(t, running)
	})
}

// resources describes what the process holds, on Linux.
func resources() (held []string) {
	if runtime.GOOS != "linux" {
		return nil
	}
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		// The one that cannot be read is the directory's own, closed by now.
		if target, err := os.Readlink("/proc/self/fd/" + entry.Name()); err == nil {
			held = append(held, "descriptor "+entry.Name()+": "+target)
		}
	}
	maps, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		if strings.Contains(line, "[io_uring]") {
			held = append(held, "mapping "+strings.TrimSpace(line))
		}
	}
	return held
}
