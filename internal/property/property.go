// Package property runs property tests with a fixed seed, so that a run can be repeated.
package property

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// Check is rapid.Check. To try other cases, pass -rapid.seed or set RAPID_SEED. It is not
// goroutine-safe, since rapid takes its seed only from that flag.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		require.NoError(t, seed.Set("1"))
		defer func() { require.NoError(t, seed.Set("0")) }()
	}
	rapid.Check(t, holds)
}
