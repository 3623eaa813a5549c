package netconn_test

import (
	"context"
	"net"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/internal/posix"
	"github.com/fairloop/fairloop/loop"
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

func TestClientsPastTheBacklogWait(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		r := newRig(t, kind, "127.0.0.1:0", netconn.Config{Backlog: 2})
		const clients = 50
		for i := range clients {
			peer := r.dial(t)
			send(t, peer, strconv.Itoa(i))
			require.NoError(t, peer.CloseWrite())
			if i < 2 {
				looptest.Until(t, "it has been read", func() bool { return r.listener.Server().Stats().BytesIn > uint64(i) })
			}
		}
		assert.LessOrEqual(t, r.loop.Stats().Sockets, 4, "the others are in the kernel's queue")
		for i := range clients {
			assert.Equal(t, strconv.Itoa(i), readAll(t, r.accept(t)))
		}

		last := r.dial(t)
		require.NoError(t, r.listener.Close())
		if err := readOne(last); looptest.HasResets() {
			assert.ErrorIs(t, posix.Error(err), syscall.ECONNRESET)
		}

		_, err := netconn.Listen(r.loop, "127.0.0.1:0", netconn.Config{Backlog: -1})
		assert.ErrorContains(t, err, "Backlog")
	})
}

func TestDrainServesEveryClientThatHadConnected(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		inherited, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		r := rig{loop: looptest.Start(t, loop.Config{Backend: kind})}
		r.listener, err = netconn.Serve(r.loop, inherited, netconn.Config{Backlog: 1})
		require.NoError(t, err)
		peers := make([]*net.TCPConn, 20)
		for i := range peers {
			peers[i] = r.dial(t)
		}
		drained := waiting(t, "Drain", func() error { return r.listener.Drain(looptest.Context(t)) })
		for _, peer := range peers {
			assert.Empty(t, drained)
			conn := r.accept(t)
			send(t, conn, "served")
			require.NoError(t, conn.Close())
			assert.Equal(t, "served", readAll(t, peer))
			require.NoError(t, peer.Close())
		}
		assert.NoError(t, looptest.Await(t, drained))
		assert.NoError(t, r.listener.Close())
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
		_, want := net.Dial("tcp", address)
		assert.EqualError(t, err, want.Error())
		assert.ErrorIs(t, err, syscall.ECONNREFUSED)
	})
}
