package main

import (
	"flag"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBenchUsage(t *testing.T) {
	err := runBench(t.Context(), []string{"-backend", "kqueue"}, io.Discard, io.Discard)
	require.ErrorAs(t, err, new(usageError))
	require.ErrorIs(t, runBench(t.Context(), []string{"-h"}, io.Discard, io.Discard), flag.ErrHelp)

	var out strings.Builder
	require.NoError(t, runBench(t.Context(), []string{"-list"}, &out, io.Discard))
	assert.Contains(t, out.String(), "contestants: uring, epoll, portable, net")
}
