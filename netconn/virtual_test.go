package netconn_test

import (
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/fairtest"
	"github.com/fairloop/fairloop/netconn"
)

func TestDeadlinesFollowAVirtualClock(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		listener, err := netconn.Listen(k.Loop(), "127.0.0.1:0", netconn.Config{})
		require.NoError(t, err)
		defer listener.Close()
		k.Dial(listener.Addr()).Send("x")
		conn, err := listener.Accept()
		require.NoError(t, err)
		defer conn.Close()

		start := time.Now()
		require.NoError(t, conn.SetReadDeadline(start.Add(time.Hour)))
		input, err := io.ReadAll(conn)
		assert.Equal(t, "x", string(input))
		assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Equal(t, time.Hour, time.Since(start))
	})
}
