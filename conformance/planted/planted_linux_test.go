//go:build !instrumented

package planted

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	_ "github.com/fairloop/fairloop/conformance" // so that a change to it voids a cached result
	"github.com/fairloop/fairloop/internal/looptest"
)

const (
	faultVariable = "FAIRLOOP_FAULT"
	stepPackage   = `"github.com/fairloop/fairloop/conformance/planted/step"`
)

// Each fault is a statement, put in front of the one place in a file where its
// anchor occurs, and switched on by its name in the environment.
var faults = []struct {
	name, file, anchor, statement string
	caughtBy                      string // a rule, or a test of the instrumented build
}{
	{"LostWakeup", "internal/wakeup/gate.go", "if g.asleep.Load()", "wake = func() {}", "Wakeup/NeverLost/Asleep"},
	{"NoRecheckBeforeSleep", "internal/wakeup/gate.go", "g.asleep.Store(true)", "hasWork = func() bool { return false }", "TestSubmitAtEveryPoint"},
	{"WakeupPerSubmit", "loop/submit.go", "if l.gate.Asleep()", "l.io.backend.Wake()", "Wakeup/Coalesced"},
	{"SwappedTasks", "internal/mpsc/mpsc.go", "q.head.Store(", "if n > 1 { batch[0], batch[1] = batch[1], batch[0] }", "Order/FIFO/Mixed"},
	{"InvertedBudget", "loop/ratio.go", "return ioTime *", "ratio = 100 - ratio", "ioRatio/Budget/Ratios"},
	{"SleepCountedAsIO", "loop/wait.go", "l.waiter.yielder.Slept(", "l.countIO(slept)", "ioRatio/IOTime"},
	{"EnterNotCounted", "loop/wait.go", "l.countIO(elapsed)", "elapsed = 0", "ioRatio/IOTime"},
	{"PauseRepaid", "loop/ratio.go", "l.stats.unpublishedIO +=", "l.share.ioTime += max(elapsed-maxEarningStep, 0)", "Earn/Pause"},
	{"SendsEarnNothing", "loop/ratio.go", "return max(noIOSlice,", "round.ioTime = 0", "Earn/Sends"},
	{"EndlessBulkTurn", "loop/turns.go", "io.senders.Pop()", "end = never", "Turns/Output"},
	{"EndlessTimerTurn", "loop/turns.go", "l.timers.expire(", "end = never", "Turns/Timers"},
	{"OneCatchUpARound", "loop/timer.go", "if spent += now", "spent = turnLength", "Turns/LateTimer"},
	{"StepBehindTasks", "loop/turns.go", "if !io.stepInbox.put(", "return io.Post(fn)", "OwnWork/Order"},
	{"EarlyTimer", "loop/timerqueue.go", "q.sequence++", "t.deadline--", "Order/Timers/NeverEarly"},
	{"TaskDroppedAtShutdown", "loop/shutdown.go", "l.tails.Close()", "l.tasks.Take(make([]func(), min(l.tasks.Len(), 1)))", "Bounds/ExactlyOnce/Queued"},
	{"ReorderedSends", "internal/sys/stream_linux.go", "for _, p := range parts", "parts = append([][]byte{parts[1], parts[0]}, parts[2:]...)", "Backend/Send"},
}

// An overlay holds changed sources, by their path in the module.
type overlay map[string]string

func (o overlay) replace(t *testing.T, file, old, replacement string) {
	if o[file] == "" {
		source, err := os.ReadFile(filepath.Join("../..", file))
		require.NoError(t, err)
		o[file] = string(source)
	}
	require.Equal(t, 1, strings.Count(o[file], old), "%s must have %q exactly once; update this test to match it", file, old)
	o[file] = strings.Replace(o[file], old, replacement, 1)
}

// save returns the file that the -overlay flag takes.
func (o overlay) save(t *testing.T) string {
	dir, files := t.TempDir(), map[string]string{}
	for file, source := range o {
		original, err := filepath.Abs(filepath.Join("../..", file))
		require.NoError(t, err)
		files[original] = filepath.Join(dir, strings.ReplaceAll(file, "/", "-"))
		require.NoError(t, os.WriteFile(files[original], []byte(source), 0o600))
	}
	index, err := json.Marshal(map[string]any{"Replace": files})
	require.NoError(t, err)
	file := filepath.Join(dir, "overlay.json")
	require.NoError(t, os.WriteFile(file, index, 0o600))
	return file
}

func buildInstrumented(t *testing.T) (program string) {
	o := overlay{}
	for _, f := range faults {
		o.replace(t, f.file, f.anchor, fmt.Sprintf("if plantedFault == %q { %s }; %s", f.name, f.statement, f.anchor))
		dir := path.Dir(f.file)
		o[dir+"/planted.go"] = fmt.Sprintf("package %s; import \"os\"; var plantedFault = os.Getenv(%q)", path.Base(dir), faultVariable)
	}
	o.replace(t, "internal/mpsc/mpsc.go", `"sync/atomic"`, "atomic "+stepPackage)
	o.replace(t, "internal/wakeup/gate.go", `"sync/atomic"`, "atomic "+stepPackage)
	o.replace(t, "internal/wakeup/gate.go", `"runtime"`, "runtime "+stepPackage)

	program = filepath.Join(t.TempDir(), "instrumented.test")
	output, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-tags=instrumented", "-overlay="+o.save(t), "-o", program, ".").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}

func TestPlanted(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds a second test program")
	}
	program := buildInstrumented(t)
	run := func(t *testing.T, fault, test string, flags ...string) (string, error) {
		child := exec.CommandContext(t.Context(), program, append(flags, "-test.v", "-test.timeout=5m", "-test.run="+test)...)
		child.Env = append(os.Environ(), faultVariable+"="+fault)
		output, err := child.CombinedOutput()
		return string(output), err
	}
	passes := func(t *testing.T, test string) {
		output, err := run(t, "", test)
		require.NoError(t, err, "without a fault:\n%s", output)
		require.Contains(t, output, "--- PASS: "+test+" ")
	}
	fails := func(t *testing.T, fault, test string) {
		// Some faults show only as something that never happens.
		output, err := run(t, fault, test, "-patience=500ms", "-test.failfast", "-rapid.checks=1000", "-rapid.nofailfile", "-rapid.shrinktime=1ms")
		assert.Error(t, err)
		assert.Contains(t, output, "--- FAIL: "+test+" ", "%s went unnoticed", fault)
	}

	t.Run("Interleavings", func(t *testing.T) {
		passes(t, "TestHandshake")
		fails(t, "LostWakeup", "TestHandshake")
		fails(t, "NoRecheckBeforeSleep", "TestHandshake")
	})
	t.Run("Differential", func(t *testing.T) {
		const test = "TestSuite/epoll/Differential/Rounds"
		passes(t, test)
		for _, fault := range []string{"InvertedBudget", "SleepCountedAsIO", "EnterNotCounted", "EarlyTimer", "TaskDroppedAtShutdown", "PauseRepaid", "EndlessBulkTurn", "StepBehindTasks"} {
			fails(t, fault, test)
		}
	})
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			looptest.Each(t, func(t *testing.T, kind backend.Kind) {
				test := fmt.Sprintf("TestSuite/%v/%s", kind, f.caughtBy)
				if strings.HasPrefix(f.caughtBy, "Test") {
					test = fmt.Sprintf("%s/%v", f.caughtBy, kind)
				}
				passes(t, test)
				fails(t, f.name, test)
			})
		})
	}
}
