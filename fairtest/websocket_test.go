package fairtest_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/fairtest"
	"github.com/fairloop/fairloop/netconn"
	"github.com/fairloop/fairloop/websocket"
)

func TestWebSocket(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		sockets, err := websocket.NewServer(k.Loop(), websocket.HandlerFunc(func(c *websocket.Conn, kind websocket.Kind, message []byte) {
			assert.NoError(t, c.Send(kind, message))
		}), websocket.Config{})
		require.NoError(t, err)
		listener, err := netconn.Listen(k.Loop(), "app.example:80", netconn.Config{})
		require.NoError(t, err)
		server := &http.Server{Handler: sockets}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()

		peer := k.Dial(listener.Addr())
		peer.Send("GET / HTTP/1.1\r\nHost: app.example\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" +
			"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
		require.Contains(t, peer.Received(), "101 Switching Protocols")
		peer.Trickle("\x81\x82\x00\x00\x00\x00hi")
		peer.Expect("\x81\x02hi")

		k.Advance(time.Hour)
		assert.True(t, strings.HasPrefix(peer.Received(), "\x89"), "it is pinged")
		assert.Error(t, peer.Err(), "it never answered")
	})
}
