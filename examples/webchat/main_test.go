package main

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/examples/internal/exampletest"
	"github.com/fairloop/fairloop/internal/looptest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func join(t *testing.T, server *exampletest.Server, query string) *websocket.Conn {
	dialer := websocket.Dialer{EnableCompression: true}
	c, _, err := dialer.DialContext(looptest.Context(t), "ws://"+server.Addr+"/chat"+query, http.Header{"Origin": {"http://" + server.Addr}})
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	require.NoError(t, c.SetReadDeadline(time.Now().Add(looptest.Patience)))
	return c
}

func next(t *testing.T, c *websocket.Conn) string {
	var news struct{ Name, Event, Text string }
	require.NoError(t, c.ReadJSON(&news))
	return strings.TrimSpace(news.Name + " " + news.Event + " " + news.Text)
}

func TestEveryoneHearsEverything(t *testing.T) {
	exampletest.Each(t, func(t *testing.T, server *exampletest.Server) {
		first := join(t, server, "")
		require.Equal(t, "guest1 joined", next(t, first))
		second := join(t, server, "?name=Zo%C3%AB")
		text := strings.Repeat(`"<b>" `, 100) + "!"
		require.NoError(t, second.WriteMessage(websocket.TextMessage, []byte(text)))
		for _, member := range []*websocket.Conn{first, second} {
			assert.Equal(t, "Zoë joined", next(t, member))
			assert.Equal(t, "Zoë said "+text, next(t, member))
		}

		require.NoError(t, second.WriteMessage(websocket.TextMessage, make([]byte, maxMessage+1)))
		_, _, err := second.ReadMessage()
		assert.True(t, websocket.IsCloseError(err, websocket.CloseMessageTooBig), err)
		require.NoError(t, second.Close())
		assert.Equal(t, "Zoë left", next(t, first))

		looptest.NeedUnix(t, "it sends a signal")
		go func() { _ = server.Stop() }() // the next call returns its result
		_, _, err = first.ReadMessage()
		assert.True(t, websocket.IsCloseError(err, websocket.CloseGoingAway), err)
		require.NoError(t, first.Close())
		assert.NoError(t, server.Stop())
	})
}

func TestPageIsServed(t *testing.T) {
	exampletest.Each(t, func(t *testing.T, server *exampletest.Server) {
		response, err := http.Get("http://" + server.Addr)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		assert.Equal(t, "text/html; charset=utf-8", response.Header.Get("Content-Type"))
		assert.Contains(t, string(body), "new WebSocket(")
	})
}
