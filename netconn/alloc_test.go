//go:build !race

// Under the race detector sync.Pool drops items at random.

package netconn_test

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fairloop/fairloop/internal/looptest"
)

func TestRoundTripDoesNotAllocate(t *testing.T) {
	looptest.NeedUnix(t, "each call on a socket of Windows allocates")
	eachRig(t, func(t *testing.T, r rig) {
		conn, peer := r.pair(t)
		go func() { _, _ = io.Copy(peer, struct{ io.Reader }{peer}) }()
		message := make([]byte, 100)
		var err error
		assert.Zero(t, testing.AllocsPerRun(200, func() {
			_ = conn.SetDeadline(time.Now().Add(time.Minute))
			_, _ = conn.Write(message)
			_, err = io.ReadFull(conn, message)
		}))
		assert.NoError(t, err)
	})
}
