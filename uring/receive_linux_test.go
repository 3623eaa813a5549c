package uring

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
)

func TestAReceiveTakesLittleBeforeItCanBeCancelled(t *testing.T) {
	b, err := New()
	if err != nil {
		t.Skip(err)
	}
	defer func() { assert.NoError(t, b.Close(nil)) }()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	sent, err := unix.Write(pair[1], make([]byte, 3*multishotLimit))
	require.NoError(t, err)
	require.Greater(t, sent, 2*multishotLimit)

	s, taken, ended := backend.Socket{FD: int32(pair[0]), Unix: true}, 0, false
	for b.Start(backend.Receive, s); !ended; {
		_, err := b.Wait(backend.Forever)
		require.NoError(t, err)
		b.Process(func(e *backend.Event) {
			b.Cancel(backend.Receive, s)
			taken, ended = taken+len(e.Data), !e.More
		})
	}
	require.NotZero(t, taken)
	if b.(*ringBackend).receiveLimit == 0 {
		t.Skipf("this kernel cannot limit a multishot receive, and took %d bytes", taken)
	}
	assert.LessOrEqual(t, taken, multishotLimit+bufferSize)
}
