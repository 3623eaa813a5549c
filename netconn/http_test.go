package netconn_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/certtest"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/netconn"
	"github.com/fairloop/fairloop/transport"
)

// serveHTTP runs a server and its client on the rig's loop, with TLS if http2 is set.
func (r rig) serveHTTP(t *testing.T, http2 bool, handler http.HandlerFunc) *httptest.Server {
	server := &httptest.Server{Listener: r.listener, EnableHTTP2: http2, Config: &http.Server{Handler: handler, ReadTimeout: looptest.Patience}}
	if http2 {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	server.Client().Transport.(*http.Transport).DialContext = netconn.Dialer{Loops: r.loop}.DialContext
	return server
}

func TestHTTP(t *testing.T) {
	for _, major := range []int{1, 2} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			eachRig(t, func(t *testing.T, r rig) {
				server := r.serveHTTP(t, major == 2, func(w http.ResponseWriter, request *http.Request) {
					body, _ := io.ReadAll(request.Body)
					_, _ = w.Write(body)
				})
				var clients sync.WaitGroup
				for i := range 4 {
					clients.Go(func() {
						for _, size := range []int{0, 1, 1 << 20, 5000, 1} {
							post(t, server, major, strings.Repeat(fmt.Sprint(i), size))
						}
					})
				}
				clients.Wait()
			})
		})
	}
}

func post(t *testing.T, server *httptest.Server, major int, body string) {
	response, err := server.Client().Post(server.URL, "text/plain", strings.NewReader(body))
	if !assert.NoError(t, err) {
		return
	}
	defer response.Body.Close()
	echo, err := io.ReadAll(response.Body)
	assert.NoError(t, err)
	assert.Equal(t, major, response.ProtoMajor)
	assert.True(t, body == string(echo), "the body differs")
}

func TestRequestContextEndsWithTheClient(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		contexts := make(chan (<-chan struct{}))
		r.serveHTTP(t, false, func(_ http.ResponseWriter, request *http.Request) {
			contexts <- request.Context().Done()
			<-t.Context().Done()
		})
		peer := r.dial(t)
		send(t, peer, "GET / HTTP/1.1\r\nHost: x\r\n\r\n")
		done := looptest.Await(t, contexts)
		require.NoError(t, peer.Close())
		looptest.Await(t, done)
	})
}

func TestWebSocket(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		ctx, ended := looptest.Context(t), make(chan error, 1)
		server := r.serveHTTP(t, false, func(w http.ResponseWriter, request *http.Request) {
			socket, err := websocket.Accept(w, request, nil)
			if err == nil {
				stream := websocket.NetConn(ctx, socket, websocket.MessageText)
				_, err = io.Copy(stream, stream)
			}
			ended <- err
		})
		socket, _, err := websocket.Dial(ctx, server.URL, &websocket.DialOptions{HTTPClient: server.Client()})
		require.NoError(t, err)
		stream := websocket.NetConn(ctx, socket, websocket.MessageText)
		for _, message := range []string{"hello", strings.Repeat("long", 30_000)} {
			send(t, stream, message)
			echo := make([]byte, len(message))
			_, err := io.ReadFull(stream, echo)
			require.NoError(t, err)
			assert.True(t, message == string(echo), "the message differs")
		}
		assert.NoError(t, stream.Close())
		assert.NoError(t, looptest.Await(t, ended))
	})
}

func TestTruncatedTLSIsAnError(t *testing.T) {
	certificate, roots := certtest.New(t, "example.test")
	server, client := &tls.Config{Certificates: []tls.Certificate{certificate}}, &tls.Config{RootCAs: roots, ServerName: "example.test"}
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		r := newRig(t, kind, "127.0.0.1:0", netconn.Config{Config: transport.Config{TLS: server}})
		peer := r.dial(t)
		send(t, tls.Client(peer, client), "part")
		require.NoError(t, peer.CloseWrite())
		conn := r.accept(t)
		require.NoError(t, conn.SetDeadline(time.Now().Add(looptest.Patience)))
		got, err := io.ReadAll(conn)
		assert.Equal(t, "part", string(got))
		assert.ErrorIs(t, err, transport.ErrTruncated)
	})
}
