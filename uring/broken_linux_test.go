package uring_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/uring"
)

// Whenever the ring breaks, a stream either ends with EIO or has lost nothing. It ends with
// EIO only if completions overflowed, which a ring of one entry lets them.
func TestBrokenRingLosesNoInputSilently(t *testing.T) {
	looptest.Require(t, backend.Uring)
	for _, entries := range []int{1, 256} {
		failed := 0
		for enters := range 6 {
			failed += breakRing(t, entries, enters)
		}
		assert.Equal(t, entries == 1, failed > 0, "%d streams failed with %d entries", failed, entries)
	}
}

// breakRing gives many streams a byte each, and refuses all but so many enters.
func breakRing(t *testing.T, entries, enters int) (failed int) {
	b, err := uring.Config{Entries: entries}.New()
	require.NoError(t, err)
	pairs := make([][2]int, 64)
	for slot := range pairs {
		pairs[slot], err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		require.NoError(t, err)
		b.Start(backend.Receive, backend.Socket{FD: int32(pairs[slot][0]), Slot: uint32(slot), Unix: true})
	}
	require.NoError(t, b.Flush(nil))
	for _, pair := range pairs {
		_, err := unix.Write(pair[1], []byte("x"))
		require.NoError(t, err)
	}

	defer sys.InjectFaults(func(call sys.Call) syscall.Errno {
		if enters--; call == sys.CallRingEnter && enters < 0 {
			return unix.EPERM
		}
		return 0
	})()
	delivered, ends := make([]int, len(pairs)), make([]syscall.Errno, len(pairs))
	_, _ = b.Wait(0) // Close reports the failure too
	_ = b.Close(func(e *backend.Event) { delivered[e.Slot], ends[e.Slot] = delivered[e.Slot]+len(e.Data), e.Err })

	for slot, pair := range pairs {
		if ends[slot] == unix.EIO {
			failed++
		} else {
			left, _ := unix.Read(pair[0], make([]byte, 2))
			assert.Equal(t, unix.ECANCELED, ends[slot])
			assert.Equal(t, 1, delivered[slot]+max(left, 0))
		}
		require.NoError(t, unix.Close(pair[0]))
		require.NoError(t, unix.Close(pair[1]))
	}
	return failed
}
