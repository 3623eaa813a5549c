package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/examples/internal/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func join(t *testing.T, server *exampletest.Server) (first, second *exampletest.Client) {
	first = server.Dial(t)
	require.Equal(t, "* guest1 joined", first.Line())
	second = server.Dial(t)
	require.Equal(t, "* guest2 joined", second.Line())
	require.Equal(t, "* guest2 joined", first.Line())
	return first, second
}

func TestEveryoneGetsEachLine(t *testing.T) {
	exampletest.Each(t, func(t *testing.T, server *exampletest.Server) {
		first, second := join(t, server)
		second.Send("héllo %s\r\n\x1b[2J\n")
		for _, member := range []*exampletest.Client{first, second} {
			assert.Equal(t, "guest2: héllo %s", member.Line())
			assert.Equal(t, "guest2: \uFFFD[2J", member.Line())
		}
		require.NoError(t, second.Close())
		assert.Equal(t, "* guest2 left", first.Line())
	})
}

func TestLongLineDropsItsSender(t *testing.T) {
	exampletest.Each(t, func(t *testing.T, server *exampletest.Server) {
		first, second := join(t, server)
		second.Send(strings.Repeat("x", maxLine+1))
		assert.Empty(t, second.Rest())
		require.NoError(t, second.Close())
		assert.Equal(t, "* guest2 left", first.Line())
	})
}

func TestSlowReaderIsDropped(t *testing.T) {
	exampletest.Each(t, func(t *testing.T, server *exampletest.Server) {
		talker, _ := join(t, server)
		line := strings.Repeat("x", maxLine) + "\n"
		for range 16 * maxBacklog / maxLine {
			if talker.Send(line); talker.Line() == "* guest2 left" {
				return
			}
		}
		t.Fatal("the member that never reads is still there")
	})
}
