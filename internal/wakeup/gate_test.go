package wakeup

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The races are explored in package conformance/planted.
func TestOnlyTheFirstWakeOfASleepCounts(t *testing.T) {
	var g Gate
	wakes := 0
	wake := func() { g.Wake(func() { wakes++ }) }
	wake()
	g.Sleep(func() bool { return true }, func() { t.Error("it blocked although there was work") })
	wake()
	assert.Zero(t, wakes)

	g.Sleep(func() bool { return !g.Asleep() }, func() {
		wake()
		wake()
	})
	g.Settle()
	assert.Equal(t, 1, wakes)
	assert.EqualValues(t, 1, g.Sent())
}
