package netconn_test

import (
	"context"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/netconn"
)

func TestCloseFreesTheAddressAndSparesConnections(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		conn, peer := r.pair(t)
		accepting := waiting(t, "Accept", func() error {
			_, err := r.listener.Accept()
			return err
		})
		require.NoError(t, r.listener.Close())
		successor, err := net.Listen("tcp", r.listener.Addr().String())
		require.NoError(t, err)
		require.NoError(t, successor.Close())
		assert.ErrorIs(t, looptest.Await(t, accepting), net.ErrClosed)
		assert.ErrorIs(t, r.listener.Close(), net.ErrClosed)

		send(t, peer, "x")
		assert.NoError(t, readOne(conn))
	})
}

func TestBacklogIsBounded(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		r := newRig(t, kind, "127.0.0.1:0", netconn.Config{Backlog: 2})
		first, second := r.dial(t), r.dial(t)
		excess, err := net.Dial("tcp", r.listener.Addr().String())
		if err == nil { // or the reset came before the dial returned
			defer excess.Close()
			require.NoError(t, excess.SetDeadline(time.Now().Add(looptest.Patience)))
			err = readOne(excess)
		}
		assert.ErrorIs(t, err, syscall.ECONNRESET)

		assert.Equal(t, first.LocalAddr().String(), r.accept(t).RemoteAddr().String())
		require.NoError(t, r.listener.Close())
		assert.ErrorIs(t, readOne(second), syscall.ECONNRESET)

		_, err = netconn.Listen(r.loop, "127.0.0.1:0", netconn.Config{Backlog: -1})
		assert.ErrorContains(t, err, "Backlog")
	})
}

func TestDialErrors(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		dialer, address := netconn.Dialer{Loops: r.loop}, r.listener.Addr().String()
		expired, cancel := context.WithDeadline(t.Context(), time.Now())
		defer cancel()
		_, err := dialer.DialContext(expired, "tcp", address)
		var op *net.OpError
		require.ErrorAs(t, err, &op)
		assert.True(t, op.Timeout())

		_, err = dialer.DialContext(t.Context(), "udp", address)
		assert.ErrorAs(t, err, &op)
		_, err = netconn.Dialer{}.DialContext(t.Context(), "tcp", address)
		assert.ErrorContains(t, err, "no Loops")

		require.NoError(t, r.listener.Close())
		_, err = dialer.DialContext(t.Context(), "tcp", address)
		assert.EqualError(t, err, "dial tcp "+address+": connect: connection refused")
		assert.ErrorIs(t, err, syscall.ECONNREFUSED)
	})
}
