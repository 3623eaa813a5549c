package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/examples/internal/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestEchoesUpToEOF(t *testing.T) {
	exampletest.Each(t, func(t *testing.T, server *exampletest.Server) {
		client := server.Dial(t)
		client.Send("one\n")
		assert.Equal(t, "one", client.Line())
		client.Send("two")
		require.NoError(t, client.CloseWrite())
		assert.Equal(t, "two", client.Rest())
	})
}
