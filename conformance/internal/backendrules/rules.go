package backendrules

import (
	"slices"
	"testing"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
)

type rule struct {
	name  string
	check func(t *testing.T, factory backend.Factory)
}

// Run checks every rule of this package on the backends that factory makes.
func Run(t *testing.T, factory backend.Factory) {
	for _, r := range slices.Concat(backendRules, networkRules) {
		rig.Check(t, r.name, func(t *testing.T) { r.check(t, factory) })
	}
}
