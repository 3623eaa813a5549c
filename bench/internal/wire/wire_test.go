package wire

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCheckFindsEveryWrongByte(t *testing.T) {
	want := Payload(100)
	rest, err := Check(want, want[:60])
	require.NoError(t, err)
	assert.Equal(t, want[60:], rest)
	for i := range want {
		got := Payload(100)
		got[i] ^= 1
		_, err := Check(want, got)
		require.ErrorIs(t, err, ErrWrongByte)
	}
	_, err = Check(want, Payload(101))
	assert.ErrorIs(t, err, ErrWrongByte)
}
