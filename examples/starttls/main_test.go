package main

import (
	"crypto/tls"
	"net/smtp"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/examples/internal/exampletest"
	"github.com/fairloop/fairloop/internal/looptest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func each(t *testing.T, body func(t *testing.T, server *exampletest.Server, config *tls.Config)) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		flags, config := exampletest.Certificate(t)
		body(t, exampletest.Start(t, kind, flags...), config)
	})
}

func TestOpenSSL(t *testing.T) {
	each(t, func(t *testing.T, server *exampletest.Server, _ *tls.Config) {
		for _, version := range []string{"-tls1_2", "-tls1_3"} {
			cmd := exec.CommandContext(looptest.Context(t), looptest.Program(t, "openssl"),
				"s_client", "-starttls", "smtp", "-quiet", "-crlf", version, "-connect", server.Addr)
			cmd.Stdin, cmd.Stderr = strings.NewReader("ehlo me\n noop \nSTARTTLS\nDATA\nQUIT\n"), t.Output()
			output, err := cmd.Output()
			require.NoError(t, err)
			assert.Equal(t, "250 localhost\r\n250 OK\r\n503 TLS is already in use\r\n502 Command not implemented\r\n221 Bye\r\n", string(output))
		}
	})
}

func TestGoClient(t *testing.T) {
	each(t, func(t *testing.T, server *exampletest.Server, config *tls.Config) {
		client, err := smtp.NewClient(server.Dial(t), config.ServerName)
		require.NoError(t, err)
		offered, _ := client.Extension("STARTTLS")
		require.True(t, offered)
		require.NoError(t, client.StartTLS(config))
		offered, _ = client.Extension("STARTTLS")
		assert.False(t, offered)
		assert.NoError(t, client.Noop())
	})
}

func TestCommandBehindStartTLSIsNotObeyed(t *testing.T) {
	each(t, func(t *testing.T, server *exampletest.Server, _ *tls.Config) {
		client := server.Dial(t)
		client.Send("STARTTLS now\r\nSTARTTLS\r\nNOOP\r\n")
		assert.Equal(t, "220 localhost ESMTP\r\n501 STARTTLS takes no argument\r\n220 Ready to start TLS\r\n", client.Rest())
	})
}

func TestGoodbyeIsEncrypted(t *testing.T) {
	looptest.NeedUnix(t, "it sends a signal")
	each(t, func(t *testing.T, server *exampletest.Server, config *tls.Config) {
		client := server.Dial(t)
		client.Line()
		client.Send("STARTTLS\r\n")
		client.Line()
		client.Secure(config)
		client.Send("NOOP\r\n") // so that the server has ended its handshake too
		client.Line()
		stopped := make(chan error, 1)
		go func() { stopped <- server.Stop() }()
		assert.Equal(t, "421 localhost is shutting down\r\n", client.Rest())
		require.NoError(t, client.Close())
		assert.NoError(t, looptest.Await(t, stopped))
	})
}
