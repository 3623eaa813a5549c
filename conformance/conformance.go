// Package conformance checks that a backend, and a loop on top of it, keep every
// rule of the contract in docs/semantics.md. Any backend can run it:
//
//	func TestConformance(t *testing.T) { conformance.Run(t, mybackend.New) }
//
// Each rule is a subtest that carries its name, such as Round/Flush, and has one
// body for all backends.
package conformance

import (
	"testing"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/backendrules"
	"github.com/fairloop/fairloop/conformance/internal/connrules"
	"github.com/fairloop/fairloop/conformance/internal/looprules"
)

// Run checks the backends that factory makes. It looks for leaks after each rule,
// so no other test may run in parallel with it. With -short it does less work
// under the same rules.
func Run(t *testing.T, factory backend.Factory) {
	backendrules.Run(t, factory)
	looprules.Run(t, factory)
	connrules.Run(t, factory)
}
