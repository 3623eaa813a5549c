//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/certtest"
	"github.com/fairloop/fairloop/internal/looptest"
)

const proxyLine = "PROXY TCP4 192.0.2.1 192.0.2.2 1234 443\r\n"

func TestServeRequiresAProxyHeaderFromListedSources(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		certificate, roots := certtest.New(t, "echo.test")
		certFile, keyFile := certtest.Save(t, certificate)
		s := serve(t, kind, "-addr", "127.0.0.1:0", "-tls-cert", certFile, "-tls-key", keyFile,
			"-proxy-protocol", "10.0.0.0/8, 127.0.0.1", "-proxy-protocol", "::1")
		client := &tls.Config{RootCAs: roots, ServerName: "echo.test"}
		conn := s.dial(t)
		_, err := io.WriteString(conn, proxyLine)
		require.NoError(t, err)
		requireEcho(t, tls.Client(conn, client))
		assert.ErrorIs(t, tls.Client(s.dial(t), client).Handshake(), io.EOF)

		requireEcho(t, serve(t, kind, "-addr", "127.0.0.1:0", "-proxy-protocol", "10.0.0.0/8").dial(t))
	})
}

func TestServeWebSocketBehindAProxy(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		certificate, roots := certtest.New(t, "echo.test")
		certFile, keyFile := certtest.Save(t, certificate)
		for scheme, flags := range map[string][]string{"ws": nil, "wss": {"-tls-cert", certFile, "-tls-key", keyFile}} {
			s := serve(t, kind, append(flags, "-addr", scheme+"://127.0.0.1:0", "-proxy-protocol", "127.0.0.0/8")...)
			client := &http.Transport{
				TLSClientConfig: &tls.Config{RootCAs: roots},
				DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
					conn, err := net.Dial(network, address)
					if err == nil {
						_, err = io.WriteString(conn, proxyLine)
					}
					return conn, err
				},
			}
			ctx := looptest.Context(t)
			conn, _, err := websocket.Dial(ctx, scheme+"://"+s.address, &websocket.DialOptions{HTTPClient: &http.Client{Transport: client}})
			require.NoError(t, err)
			requireEcho(t, websocket.NetConn(ctx, conn, websocket.MessageText))
			require.NoError(t, conn.CloseNow())
		}
	})
}
