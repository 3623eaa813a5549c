package netconn_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/certtest"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/netconn"
	"github.com/fairloop/fairloop/transport"
)

var echo = transport.HandlerFunc(func(c *transport.Conn, data []byte) int {
	_, _ = c.Write(data)
	return len(data)
})

func tlsConfigs(t *testing.T) (server, client *tls.Config) {
	certificate, roots := certtest.New(t, "example.test")
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, &tls.Config{RootCAs: roots, ServerName: "example.test"}
}

// A stream is a connection that can half-close.
type stream interface {
	net.Conn
	CloseWrite() error
}

func TestDetachLosesNothing(t *testing.T) {
	server, client := tlsConfigs(t)
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		for _, mode := range []string{"plain", "crypto/tls", "the transport's TLS"} {
			for _, size := range []int{10, 20_000, 3 << 20} {
				var config netconn.Config
				if mode == "the transport's TLS" {
					config.TLS = server
				}
				r := newRig(t, kind, "127.0.0.1:0", config)
				var peer stream = r.dial(t)
				if mode != "plain" {
					peer = tls.Client(peer, client)
				}
				want := pattern(size)
				var sending sync.WaitGroup
				sending.Go(func() {
					_, err := peer.Write(want)
					assert.NoError(t, errors.Join(err, peer.CloseWrite()))
				})
				var conn net.Conn = r.accept(t)
				if mode == "crypto/tls" {
					conn = tls.Server(conn, server)
				}
				early := make([]byte, 5)
				_, err := io.ReadFull(conn, early)
				require.NoError(t, err)
				if size == 10 {
					sending.Wait() // so the EOF comes first too
				}
				send(t, conn, "before,")
				require.NoError(t, netconn.Detach(conn, early, echo, func(c *transport.Conn) {
					assert.Nil(t, c.State())
					state, _ := c.TLS()
					assert.Equal(t, mode != "plain", state.HandshakeComplete)
					_, _ = c.Write([]byte("opened,"))
				}))
				assert.True(t, "before,opened,"+string(want) == readAll(t, peer), "%s, %d bytes: the stream differs", mode, size)
				sending.Wait()
			}
		}
	})
}

func TestDetachRefuses(t *testing.T) {
	server, _ := tlsConfigs(t)
	eachRig(t, func(t *testing.T, r rig) {
		conn, peer := r.pair(t)
		opened := func(*transport.Conn) { t.Error("opened ran") }
		assert.ErrorIs(t, netconn.Detach(peer, nil, echo, opened), errors.ErrUnsupported)
		assert.ErrorIs(t, netconn.Detach(tls.Server(peer, server), nil, echo, opened), errors.ErrUnsupported)
		assert.ErrorContains(t, netconn.Detach(tls.Server(conn, server), nil, echo, opened), "handshake")
		assert.ErrorContains(t, netconn.Detach(conn, nil, nil, opened), "nil")

		send(t, peer, "x")
		require.NoError(t, readOne(conn), "it still works")
		require.NoError(t, conn.Close())
		assert.ErrorIs(t, netconn.Detach(conn, nil, echo, opened), net.ErrClosed)
	})
}

// pattern returns bytes in which a loss or a swap shows.
func pattern(size int) []byte {
	period := make([]byte, 251)
	for i := range period {
		period[i] = byte(i)
	}
	return bytes.Repeat(period, size/len(period)+1)[:size]
}
