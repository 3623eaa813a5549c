package backend_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
)

func TestKindReadsItsNames(t *testing.T) {
	for text, want := range map[string]backend.Kind{
		"auto": backend.Auto, "uring": backend.Uring, "epoll": backend.Epoll, "io_uring": backend.Uring, " EPoll\n": backend.Epoll,
		"Portable": backend.Portable,
	} {
		got, again := backend.Kind(9), backend.Kind(9)
		require.NoError(t, got.UnmarshalText([]byte(text)))
		assert.Equal(t, want, got, text)
		name, err := got.MarshalText()
		require.NoError(t, err)
		require.NoError(t, again.UnmarshalText(name))
		assert.Equal(t, want, again, text)
	}
}

func TestKindRefusesOtherNames(t *testing.T) {
	for _, text := range []string{"", "kqueue", "1", backend.Kind(9).String()} {
		kind := backend.Epoll
		assert.ErrorContains(t, kind.UnmarshalText([]byte(text)), "use auto, uring, epoll or portable", text)
		assert.Equal(t, backend.Epoll, kind)
	}
}
