package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/examples/internal/exampletest"
	"github.com/fairloop/fairloop/internal/looptest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestCurl(t *testing.T) {
	exampletest.Each(t, func(t *testing.T, server *exampletest.Server) {
		curl := func(path string, args ...string) string {
			return exampletest.Run(t, "curl", append(args, "-sS", "--noproxy", "*", "http://"+server.Addr+path)...)
		}
		assert.Equal(t, "hello over HTTP/1.1\n", curl("/"))
		assert.Equal(t, "hello over HTTP/2.0\n", curl("/", "--http2-prior-knowledge"))
		assert.Equal(t, "some text", curl("/echo", "--data-binary", "some text"))
	})
}

func TestWrk(t *testing.T) {
	exampletest.Each(t, func(t *testing.T, server *exampletest.Server) {
		// On a busy machine a second can pass without one request.
		looptest.Until(t, "wrk is answered", func() bool {
			report := exampletest.Run(t, "wrk", "-t1", "-c8", "-d1s", "--timeout", "30s", "http://"+server.Addr+"/")
			require.NotContains(t, report, "Socket errors")
			require.NotContains(t, report, "Non-2xx")
			require.Contains(t, report, " requests in")
			return !strings.Contains(report, " 0 requests in")
		})
	})
}

func TestLargeBodyIsRefused(t *testing.T) {
	exampletest.Each(t, func(t *testing.T, server *exampletest.Server) {
		client := server.Dial(t)
		client.Send(fmt.Sprintf("POST /echo HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", maxBody+1, strings.Repeat("x", maxBody+1)))
		assert.Contains(t, client.Line(), "413")
	})
}

func TestSignalEndsIdleConnections(t *testing.T) {
	looptest.NeedUnix(t, "it sends a signal")
	exampletest.Each(t, func(t *testing.T, server *exampletest.Server) {
		client := server.Dial(t)
		client.Send("GET / HTTP/1.1\r\nHost: x\r\n\r\n")
		require.Equal(t, "HTTP/1.1 200 OK", client.Line())
		require.NoError(t, server.Stop())
		assert.Contains(t, client.Rest(), "hello over HTTP/1.1")
	})
}
