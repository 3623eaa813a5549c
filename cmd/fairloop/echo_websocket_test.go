//go:build linux

package main

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/certtest"
	"github.com/fairloop/fairloop/internal/looptest"
)

func TestServeEchoesWebSocketMessages(t *testing.T) {
	certificate, roots := certtest.New(t, "echo.test")
	certFile, keyFile := certtest.Save(t, certificate)
	dialer := websocket.Dialer{TLSClientConfig: &tls.Config{RootCAs: roots}}
	message := bytes.Repeat([]byte("é"), 1<<20)
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		for scheme, args := range map[string][]string{
			"ws":  {"-addr", "WS://127.0.0.1:0/"},
			"wss": {"-addr", "wss://127.0.0.1:0", "-tls-cert", certFile, "-tls-key", keyFile},
		} {
			s := serve(t, kind, append(args, "-metrics", "127.0.0.1:0")...)
			require.Equal(t, scheme, s.network)
			c, _, err := dialer.DialContext(looptest.Context(t), scheme+"://"+s.address+"/any/path", nil)
			require.NoError(t, err)
			require.NoError(t, c.WriteMessage(websocket.TextMessage, message))
			messageType, reply, err := c.ReadMessage()
			require.NoError(t, err)
			assert.Equal(t, websocket.TextMessage, messageType)
			assert.True(t, bytes.Equal(message, reply))

			line, err := s.stdout.ReadString('\n')
			require.NoError(t, err)
			response, err := http.Get(strings.TrimSpace(strings.TrimPrefix(line, "metrics on ")))
			require.NoError(t, err)
			page, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			assert.Contains(t, string(page), `fairloop_websocket_received_messages_total{websocket="`+scheme+"://"+s.address+`"} 1`)

			looptest.NeedUnix(t, "it sends a signal")
			require.NoError(t, s.Process.Signal(syscall.SIGTERM))
			_, _, err = c.ReadMessage()
			assert.True(t, websocket.IsCloseError(err, websocket.CloseGoingAway), err)
			_ = c.Close() // TLS may find the server gone
			assert.NoError(t, s.Wait())
		}
	})
}
