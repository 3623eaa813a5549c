package websocket_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/gobwas/ws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
	"github.com/fairloop/fairloop/websocket"
)

func TestEveryRouteKeepsEarlyBytesAndClosesInOrder(t *testing.T) {
	looptest.CheckLeaks(t)
	eachRoute(t, setup{}, func(t *testing.T, s *scene) {
		p, long := s.connect(), strings.Repeat("é", 20_000) // more than net/http reads ahead
		p.send([]byte(request+"\r\n"), frame(text, "early"), frame(text, long))
		assert.Equal(t, "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=", p.response().Header.Get("Sec-WebSocket-Accept"))
		p.expect(ws.OpText, "early")
		p.expect(ws.OpText, long)
		c := looptest.Await(t, s.opened)
		assert.Equal(t, p.LocalAddr().String(), c.RemoteAddr().String())
		assert.Equal(t, s.addr, c.LocalAddr().String())

		p.send(frame(binary, "last"), closeFrame(4000, "bye"), frame(binary, "too late"))
		p.expect(ws.OpBinary, "last")
		p.expectClose(4000)
		p.expectEnd()
		assert.Equal(t, "bye", s.requireClosed(t, 4000, io.EOF))
		assert.Error(t, c.Context().Err())
	})
}

func TestIdleConnectionHoldsNoGoroutineOrBuffer(t *testing.T) {
	const count, limit = 100, 4 << 10 // less than one buffer of net/http's
	message := strings.Repeat("idle ", 2_000)
	stream := append(frame(textBegins|deflated, compress(t, message)), frame(last, "")...)
	with := withOptions(websocket.Options{Compression: websocket.CompressMessages})
	for _, kind := range []backend.Kind{backend.Uring, backend.Epoll} { // the portable one has goroutines
		for _, with.onNet = range []bool{false, true} {
			s := start(t, kind, with)
			heap, goroutines := looptest.LiveHeap(), runtime.NumGoroutine()
			for range count {
				p, _ := s.open(offerDeflate)
				p.send(stream)
				p.next()
			}
			looptest.Until(t, "the HTTP handlers have returned", func() bool { return runtime.NumGoroutine() < goroutines+count/10 })
			assert.Less(t, (looptest.LiveHeap()-heap)/count, int64(limit))
		}
	}
}

func TestUpgradeWorksBehindMiddleware(t *testing.T) {
	returned := make(chan *websocket.Conn, 1)
	front := func(server *websocket.Server) http.Handler {
		mux := http.NewServeMux()
		mux.HandleFunc("GET /{room}", func(w http.ResponseWriter, r *http.Request) {
			http.SetCookie(w, &http.Cookie{Name: "seen", Value: "yes"})
			w.Header().Set("X-Name", "a\r\nInjected: yes")
			w.Header().Set("Connection", "close")
			c, err := server.Upgrade(wrappedWriter{w}, r, r.PathValue("room"))
			assert.NoError(t, err)
			returned <- c
		})
		return mux
	}
	each(t, setup{front: front}, func(t *testing.T, s *scene) {
		p := s.connect()
		p.send([]byte(request + "\r\n"))
		header := p.response().Header
		assert.Equal(t, "seen=yes", header.Get("Set-Cookie"))
		assert.Equal(t, []string{"Upgrade"}, header["Connection"])
		assert.NotContains(t, header, "Injected")
		c := looptest.Await(t, returned)
		assert.Same(t, c, looptest.Await(t, s.opened))
		assert.Equal(t, "chat", c.State())
	})
}

type wrappedWriter struct{ http.ResponseWriter }

func (w wrappedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestRequestsAreAcceptedOrRefusedWithAReason(t *testing.T) {
	config := websocket.Config{Origins: []string{" HTTPS://App.example:443/", "https://*.corp.example"}}
	each(t, setup{Config: config}, func(t *testing.T, s *scene) {
		from := func(origin string) string { return request + "Origin: " + origin + "\r\n" }
		with := func(old, replacement string) string { return strings.Replace(request, old, replacement, 1) }
		var want websocket.Stats
		for _, c := range []struct {
			head   string
			status int
			says   string
		}{
			{with("Connection: Upgrade", "connection: keep-alive, UPGRADE"), 101, ""},
			{with("Upgrade: websocket", "UPGRADE: WebSocket"), 101, ""},
			{with("Upgrade: websocket", "Upgrade: h2c"), 426, "Upgrade: websocket"},
			{with("Connection: Upgrade", "Connection: keep-alive"), 426, "Connection: Upgrade"},
			{with("GET", "POST"), 405, "GET"},
			{with("HTTP/1.1", "HTTP/1.0"), 505, "HTTP/1.1"},
			{with(": 13", ": 8"), 426, "must be 13"},
			{with("dGhl", ""), 400, "16 bytes"},
			{request + "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n", 400, "once"},
			{request + "Content-Length: 2\r\n\r\n", 400, "no body"},
			{from("http://WS.test"), 101, ""},
			{from("https://ws.test:443"), 101, ""},
			{from("https://app.example"), 101, ""},
			{from("https://a.b.corp.example"), 101, ""},
			{from("http://ws.test:81"), 403, "not allowed"},
			{from("http://app.example"), 403, "not allowed"},
			{from("https://ws.test.other.example"), 403, "not allowed"},
			{from("https://notcorp.example"), 403, "not allowed"},
			{from("https://other.example/.corp.example"), 403, "not allowed"},
			{from("null"), 403, "not allowed"},
			{from(""), 403, "not allowed"},
		} {
			p := s.connect()
			p.send([]byte(c.head + "\r\n"))
			response := p.response()
			require.Equal(t, c.status, response.StatusCode, c.head)
			body, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			if assert.Contains(t, string(body), c.says); c.status == 101 {
				want.Upgraded++
				want.Conns++
			} else {
				want.Refused++
			}
		}
		assert.Equal(t, want, s.Stats())
	})
}

func TestPageWithoutTLSIsAnotherOriginToAServerWithIt(t *testing.T) {
	each(t, setup{route: route{tlsOnTop: true}}, func(t *testing.T, s *scene) {
		p := s.connect()
		p.send([]byte(request + "Origin: http://ws.test\r\n\r\n"))
		assert.Equal(t, http.StatusForbidden, p.response().StatusCode)
		s.open("Origin: https://ws.test\r\n")
	})
}

func TestNegotiation(t *testing.T) {
	const alone = "permessage-deflate; server_no_context_takeover; client_no_context_takeover"
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		for _, c := range []struct {
			compression           websocket.Compression
			header, offer, answer string
		}{
			{0, "Protocol", "v1, v2", "v2"},
			{0, "Protocol", "x\r\nSec-WebSocket-Protocol: v1", "v1"},
			{0, "Protocol", "V1, v3", ""},
			{0, "Extensions", "permessage-deflate", ""},
			{websocket.CompressMessages, "Extensions", "permessage-deflate; client_max_window_bits", alone},
			{websocket.CompressMessages, "Extensions", `other; a=1, Permessage-Deflate;server_max_window_bits="9"`, alone + "; server_max_window_bits=9"},
			{websocket.CompressMessages, "Extensions", "permessage-deflate; server_max_window_bits=7, permessage-deflate", alone},
			{websocket.CompressMessages, "Extensions", "permessage-deflate; unknown", ""},
			{websocket.CompressMessages, "Extensions", `;="`, ""},
			{websocket.CompressStream, "Extensions", "permessage-deflate", "permessage-deflate"},
			{websocket.CompressStream, "Extensions", alone, alone},
		} {
			s := start(t, kind, setup{Config: websocket.Config{Options: websocket.Options{Subprotocols: []string{"v2", "v1"}, Compression: c.compression}}})
			p := s.connect()
			p.send([]byte(request + "Sec-WebSocket-" + c.header + ": " + c.offer + "\r\n\r\n"))
			header := p.response().Header
			assert.Equal(t, c.answer, header.Get("Sec-WebSocket-"+c.header), c.offer)
			assert.Equal(t, header.Get("Sec-WebSocket-Protocol"), looptest.Await(t, s.opened).Subprotocol())
		}
	})
}

func TestWriterThatCannotBeHijackedGetsAnError(t *testing.T) {
	each(t, setup{}, func(t *testing.T, s *scene) {
		r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		r.Header = http.Header{
			"Connection": {"Upgrade"}, "Upgrade": {"websocket"},
			"Sec-Websocket-Key": {"dGhlIHNhbXBsZSBub25jZQ=="}, "Sec-Websocket-Version": {"13"},
		}
		_, err := s.Upgrade(w, r, nil)
		assert.ErrorIs(t, err, websocket.ErrHandshake)
		assert.Equal(t, http.StatusInternalServerError, w.Code)
		assert.Equal(t, websocket.Stats{Refused: 1}, s.Stats())
	})
}

func TestBadConfigurationIsNamed(t *testing.T) {
	l := looptest.Start(t, loop.Config{})
	for says, config := range map[string]websocket.Config{
		`"example.com" is not like`: {Origins: []string{"example.com"}},
		`"https://*e.com" is not`:   {Origins: []string{"https://*e.com"}},
		"http or https":             {Origins: []string{"wss://example.com"}},
		"MaxOutput":                 {Transport: transport.Options{MaxOutput: -1}},
		"MemoryBudget":              {MemoryBudget: -1},
		"MaxMessage":                {Options: websocket.Options{MaxMessage: -1}},
		"MaxControlRate":            {Options: websocket.Options{MaxControlRate: -1}},
		"Compression":               {Options: websocket.Options{Compression: 9}},
		`"a, b"`:                    {Options: websocket.Options{Subprotocols: []string{"a, b"}}},
	} {
		_, err := websocket.NewServer(l, websocket.BaseHandler{}, config)
		assert.ErrorContains(t, err, says)
	}
}
