package fairtest

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// currentBubble returns the text that ends the header of each of the bubble's goroutines.
func currentBubble() string {
	header := make([]byte, 128)
	line, _, _ := strings.Cut(string(header[:runtime.Stack(header, false)]), "\n")
	_, number, _ := strings.Cut(line, "synctest bubble ")
	return "synctest bubble " + number
}

// reportDeadlock turns the panic of package synctest, which would end every test, into the
// failure of one.
func reportDeadlock(t *testing.T, panicked any, bubble string) {
	t.Helper()
	if panicked == nil {
		return
	}
	if !strings.HasPrefix(fmt.Sprint(panicked), "deadlock: ") {
		panic(panicked)
	}
	if t.Failed() {
		t.FailNow() // it stopped halfway
	}
	all := make([]byte, 4<<20)
	var left []string
	for stack := range strings.SplitSeq(string(all[:runtime.Stack(all, true)]), "\n\n") {
		if strings.Contains(stack, bubble) && !strings.Contains(stack, "\ntesting/synctest.") {
			left = append(left, stack)
		}
	}
	t.Fatalf("fairtest: these goroutines would wait for ever:\n\n%s", strings.Join(left, "\n\n"))
}
