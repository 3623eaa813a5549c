package websocket_test

import (
	"bufio"
	"context"
	"crypto/sha1"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
	"github.com/fairloop/fairloop/websocket"
)

func (s *scene) dial(handler websocket.Handler, options websocket.Options) *websocket.Conn {
	config := websocket.DialConfig{Options: options, Transport: transport.DialConfig{TLS: s.clientTLS}}
	c, _, err := websocket.DialWait(looptest.Context(s.t), s.loop(), s.url, handler, config)
	require.NoError(s.t, err)
	return c
}

func TestClientTalksToTheServerOnEveryRoute(t *testing.T) {
	options := websocket.Options{Subprotocols: []string{"chat"}, Compression: websocket.CompressStream}
	eachRoute(t, withOptions(options), func(t *testing.T, s *scene) {
		messages := make(chan string, 1)
		client := newRecorder(into(messages))
		c := s.dial(client, options)
		assert.Equal(t, "chat", c.Subprotocol())
		for _, message := range []string{"", noise(100), noise(100), noise(70_000), noise(100)} {
			require.NoError(t, c.Send(websocket.Binary, []byte(message)))
			require.Equal(t, message, looptest.Await(t, messages))
		}
		require.NoError(t, c.Close(websocket.Normal, "done"))
		assert.Equal(t, "done", s.requireClosed(t, websocket.Normal, io.EOF))
		client.requireClosed(t, websocket.Normal, net.ErrClosed)
	})
}

// A script is a dial to a server that the test plays.
type script struct {
	*peer
	*recorder
	clock    looptest.Clock
	loop     *loop.Loop
	request  *http.Request
	accept   string // a good response, without its blank line
	messages chan string
	cancel   context.CancelFunc
	response *http.Response
	result   chan error
}

func play(t *testing.T, kind backend.Kind, config websocket.DialConfig) *script {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	s := &script{messages: make(chan string, 1), result: make(chan error, 1)}
	s.recorder, s.loop = newRecorder(into(s.messages)), looptest.Start(t, loop.Config{Backend: kind, Clock: s.clock.Now})
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(t.Context())
	address := " WS://ann:secret@" + listener.Addr().String() + "/a%20b?c=d"
	require.NoError(t, websocket.Dial(ctx, s.loop, address, s.recorder, config, func(_ *websocket.Conn, r *http.Response, err error) {
		s.response = r
		s.result <- err
	}))
	conn, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(looptest.Patience)))
	s.peer = &peer{conn, t, bufio.NewReader(conn)}
	s.request, err = http.ReadRequest(s.reader)
	require.NoError(t, err)
	sum := sha1.Sum([]byte(s.request.Header.Get("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	s.accept = "HTTP/1.1 101 OK\r\nupgrade: WebSocket\r\nconnection: upgrade\r\nsec-websocket-accept: " + base64.StdEncoding.EncodeToString(sum[:]) + "\r\n"
	return s
}

func TestClientSendsItsHeadersAndKeepsEarlyFrames(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		s := play(t, kind, websocket.DialConfig{
			Header:    http.Header{"cookie": {"a=b"}, "Host": {"other.test"}},
			Options:   websocket.Options{Subprotocols: []string{"v2", "v1"}},
			Transport: transport.DialConfig{State: 7},
		})
		user, password, _ := s.request.BasicAuth()
		assert.Equal(t, []string{"/a%20b?c=d", "other.test", "a=b", "v2, v1", "ann", "secret"}, []string{
			s.request.RequestURI, s.request.Host, s.request.Header.Get("Cookie"), s.request.Header.Get("Sec-WebSocket-Protocol"), user, password,
		})
		s.send([]byte("HTTP/1.1 103 Early Hints\n\n" + s.accept + "Sec-WebSocket-Protocol: v1\r\nSet-Cookie: c=d\r\n\r\n\x81\x05early"))
		require.NoError(t, looptest.Await(t, s.result))
		assert.Equal(t, "c=d", s.response.Header.Get("Set-Cookie"))
		assert.Equal(t, "early", looptest.Await(t, s.messages))
		c := looptest.Await(t, s.opened)
		assert.Equal(t, "v1", c.Subprotocol())
		assert.Equal(t, 7, c.State())

		// Neither the context nor the timeout outlives the handshake.
		s.cancel()
		s.clock.Pass(t, s.loop, 31*time.Second)
		heartbeat := s.next()
		message := []byte("unchanged")
		require.NoError(t, c.Send(websocket.Text, message))
		f := s.next()
		assert.NotEqual(t, heartbeat.Header.Mask, f.Header.Mask)
		assert.Equal(t, message, ws.UnmaskFrame(f).Payload)

		s.send(frame(text, "masked"))
		assert.Equal(t, ws.OpClose, s.next().Header.OpCode)
		s.expectEnd()
		s.requireClosed(t, websocket.ProtocolError, websocket.ErrProtocol)
	})
}

func TestClientRefusesABadAnswer(t *testing.T) {
	adding := func(line string) func(string) string {
		return func(good string) string { return good + line + "\r\n\r\n" }
	}
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		for says, spoil := range map[string]func(string) string{
			"malformed":       func(string) string { return "SSH-2.0\r\n\r\n" },
			"did not upgrade": func(good string) string { return strings.Replace(good, "WebSocket", "h2c", 1) + "\r\n" },
			"does not match":  func(good string) string { return strings.Replace(good, "accept: ", "accept: A", 1) + "\r\n" },
			"subprotocol":     adding("Sec-WebSocket-Protocol: unasked"),
			"extensions":      adding("Sec-WebSocket-Extensions: permessage-deflate"),
			"over 65536":      func(good string) string { return good + strings.Repeat("A: b\r\n", 11_000) },
		} {
			s := play(t, kind, websocket.DialConfig{})
			_, _ = io.WriteString(s, spoil(s.accept)) // the client may leave before the end
			err := looptest.Await(t, s.result)
			assert.ErrorIs(t, err, websocket.ErrHandshake)
			assert.ErrorContains(t, err, says)
			assert.Empty(t, s.opened)
			assert.Empty(t, s.closed)
		}
	})
}

func TestDialEndsWithItsCause(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		s := play(t, kind, websocket.DialConfig{})
		s.send([]byte("HTTP/1.1 401 Unauthorized\r\nContent-Length: 6\r\n\r\nlog in"))
		assert.ErrorContains(t, looptest.Await(t, s.result), "401 Unauthorized")
		body, err := io.ReadAll(s.response.Body)
		require.NoError(t, err)
		assert.Equal(t, "log in", string(body))

		for cause, provoke := range map[error]func(*script){
			context.Canceled:       func(s *script) { s.cancel() },
			os.ErrDeadlineExceeded: func(s *script) { s.clock.Pass(t, s.loop, 31*time.Second) },
			io.ErrUnexpectedEOF:    func(s *script) { _ = s.Close() },
		} {
			s := play(t, kind, websocket.DialConfig{})
			provoke(s)
			assert.ErrorIs(t, looptest.Await(t, s.result), cause)
		}
	})
}

func TestBadDialIsRefusedAtOnce(t *testing.T) {
	l := looptest.Start(t, loop.Config{})
	dial := func(address string, header http.Header) error {
		return websocket.Dial(t.Context(), l, address, websocket.BaseHandler{}, websocket.DialConfig{Header: header}, func(*websocket.Conn, *http.Response, error) {
			t.Error("it was dialled")
		})
	}
	for _, address := range []string{"", "127.0.0.1:1", "http://127.0.0.1:1", "ws://", "ws://a:secret@127.0.0.1:x", "ws://a:secret/@127.0.0.1:1", "ws://127.0.0.1:70000", "ws://127.0.0.1:1/#a"} {
		err := dial(address, nil)
		require.ErrorIs(t, err, transport.ErrBadAddress, address)
		assert.NotContains(t, err.Error(), "secret")
	}
	assert.ErrorContains(t, dial("ws://127.0.0.1:1", http.Header{"Sec-WebSocket-Protocol": {"a"}}), "Subprotocols")
	assert.ErrorContains(t, dial("ws://127.0.0.1:1", http.Header{"A": {"b\r\nC: d"}}), "does not allow")
}
