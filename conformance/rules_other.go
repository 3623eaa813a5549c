//go:build !linux

package conformance

import (
	"testing"

	"github.com/fairloop/fairloop/backend"
)

func runRules(*testing.T, backend.Factory) {}
