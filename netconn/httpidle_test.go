package netconn_test

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/fairtest"
	"github.com/fairloop/fairloop/netconn"
)

const idleTimeout, headerTimeout = time.Minute, time.Second

// besideNetHTTP runs body after a first request, against http.Server alone and then an HTTPServer.
func besideNetHTTP(t *testing.T, body func(t *testing.T, k *fairtest.Kit, client *fairtest.Peer)) {
	for _, name := range []string{"plain", "sleeping", "sleeping with h2c"} {
		t.Run(name, func(t *testing.T) {
			fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
				listener, err := netconn.Listen(k.Loop(), "127.0.0.1:0", netconn.Config{})
				require.NoError(t, err)
				server := &http.Server{Handler: http.HandlerFunc(describe), IdleTimeout: idleTimeout, ReadTimeout: headerTimeout, Protocols: new(http.Protocols)}
				server.Protocols.SetHTTP1(true)
				server.Protocols.SetUnencryptedHTTP2(name == "sleeping with h2c")
				defer server.Close()
				if name == "plain" {
					go func() { _ = server.Serve(listener) }()
				} else {
					web := netconn.NewHTTPServer(server)
					go func() { _ = web.Serve(listener) }()
				}
				client := k.Dial(listener.Addr())
				client.Send(get("/first"))
				require.Contains(t, client.Received(), "/first")
				k.Advance(idleTimeout / 4)
				body(t, k, client)
			})
		})
	}
}

func TestFewBytesAndThenSilenceGetNoAnswer(t *testing.T) {
	besideNetHTTP(t, func(t *testing.T, k *fairtest.Kit, client *fairtest.Peer) {
		client.Send("G")
		k.Advance(idleTimeout / 2)
		require.NoError(t, client.Err(), "it is still idle")
		k.Advance(idleTimeout / 2)
		client.Expect("")
		assert.Equal(t, io.EOF, client.Err())
	})
}

func TestFewBytesAndThenEOFGetNoAnswer(t *testing.T) {
	besideNetHTTP(t, func(t *testing.T, _ *fairtest.Kit, client *fairtest.Peer) {
		client.Trickle("GET")
		client.CloseWrite()
		client.Expect("")
		assert.Equal(t, io.EOF, client.Err())
	})
}

func TestRequestIsTimedFromItsFourthByte(t *testing.T) {
	besideNetHTTP(t, func(t *testing.T, k *fairtest.Kit, client *fairtest.Peer) {
		request := get("/next")
		client.Trickle(request[:3])
		k.Advance(10 * headerTimeout)
		client.Trickle(request[3:])
		assert.Contains(t, client.Received(), "HTTP/1.1 /next")
	})
}
