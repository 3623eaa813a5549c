//go:build linux

package main

import (
	"crypto/tls"
	"io"
	"testing"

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
