package looprules

import (
	"slices"
	"testing"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
)

const (
	usec = time.Microsecond
	msec = time.Millisecond
)

type rule struct {
	name  string
	check func(t *testing.T, factory backend.Factory)
}

// Run checks every rule of this package on the backends that factory makes.
func Run(t *testing.T, factory backend.Factory) {
	for _, r := range slices.Concat(roundRules, ratioRules, earnRules, turnRules, ownWorkRules, neighbourRules, stuckRules,
		orderRules, timerRules, wheelRules,
		wakeupRules, rebuildRules, boundRules, shutdownRules, differentialRules) {
		rig.Check(t, r.name, func(t *testing.T) { r.check(t, factory) })
	}
}
