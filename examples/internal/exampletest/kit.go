package exampletest

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/fairtest"
	"github.com/fairloop/fairloop/loop"
)

// Simulate runs body against an example's Program.Listen, under package fairtest.
func Simulate(t *testing.T, listen func(loop.Set, string) (net.Addr, error), body func(t *testing.T, k *fairtest.Kit, addr net.Addr)) {
	t.Helper()
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		addr, err := listen(k.NewGroup(loop.GroupConfig{Loops: 2}), "tcp://127.0.0.1:0")
		require.NoError(t, err)
		body(t, k, addr)
	})
}
