package conformance

import (
	"testing"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/backendrules"
	"github.com/fairloop/fairloop/conformance/internal/connrules"
	"github.com/fairloop/fairloop/conformance/internal/looprules"
)

func runRules(t *testing.T, factory backend.Factory) {
	backendrules.Run(t, factory)
	looprules.Run(t, factory)
	connrules.Run(t, factory)
}
