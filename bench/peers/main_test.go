//go:build linux

package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "child" {
		main()
		return
	}
	os.Exit(m.Run())
}

// The run fails if any contestant sends a wrong byte.
func TestPeersServeCorrectly(t *testing.T) {
	s := suite()
	for i := range s.Contestants {
		s.Contestants[i].WarmUp = 0
	}
	var out strings.Builder
	args := []string{"-workload", "echo-1m,stream,framed-4k,broadcast,udp-64,flood,call,kv", "-conns", "4", "-duration", "20ms", "-repeats", "1"}
	require.NoError(t, s.Main(t.Context(), args, &out, &out), out.String())
}
