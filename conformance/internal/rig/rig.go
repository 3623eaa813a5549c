// Package rig holds what the rules of the suite share: payloads, peers on package
// net, and a tap on the calls that a loop makes to its backend.
package rig

import (
	"testing"

	"github.com/fairloop/fairloop/internal/looptest"
)

// Check runs one rule as a subtest, and then looks for leaks. The name is
// Section/Rule, or Section/Rule/Case.
func Check(t *testing.T, name string, body func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		looptest.CheckLeaks(t)
		body(t)
	})
}
