package websocket_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	coder "github.com/coder/websocket"
	gorilla "github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/websocket"
)

// A foreign is one end of a connection in another library. Its read gives a close's
// code instead of a message.
type foreign struct {
	write func(string) error
	read  func() (message string, code int)
	close func(code int) error
}

func fromCoder(c *coder.Conn) foreign {
	c.SetReadLimit(-1)
	return foreign{
		write: func(message string) error { return c.Write(context.Background(), coder.MessageText, []byte(message)) },
		read: func() (string, int) {
			_, message, err := c.Read(context.Background())
			if err != nil {
				return "", int(coder.CloseStatus(err))
			}
			return string(message), 0
		},
		close: func(code int) error { return c.Close(coder.StatusCode(code), "") },
	}
}

func fromGorilla(c *gorilla.Conn) foreign {
	return foreign{
		write: func(message string) error { return c.WriteMessage(gorilla.TextMessage, []byte(message)) },
		read: func() (string, int) {
			_, message, err := c.ReadMessage()
			if err == nil {
				return string(message), 0
			}
			defer c.Close()
			if gorilla.IsCloseError(err, 4000) {
				return "", 4000
			}
			return "", -1
		},
		close: func(code int) error {
			defer c.Close()
			_ = c.WriteMessage(gorilla.CloseMessage, gorilla.FormatCloseMessage(code, "")) // the read reports a failure
			if _, _, err := c.ReadMessage(); !gorilla.IsCloseError(err, code) {
				return fmt.Errorf("the answer to the close was %w", err)
			}
			return nil
		},
	}
}

var coderModes = []coder.CompressionMode{coder.CompressionDisabled, coder.CompressionNoContextTakeover, coder.CompressionContextTakeover}

// samples cross each size of header, and repeat so that a history is used.
func samples() (messages []string) {
	for _, size := range []int{0, 1, 125, 126, 600, 600, 65535, 65536, 200_000, 600} {
		messages = append(messages, strings.Repeat("Grüße 世界, ", size/16)+strings.Repeat("x", size%16))
	}
	return messages
}

func eachCompression(t *testing.T, body func(t *testing.T, kind backend.Kind, library string, compression websocket.Compression)) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		for _, library := range []string{"coder", "gorilla"} {
			for compression := range websocket.CompressStream + 1 {
				t.Run(fmt.Sprint(library, compression), func(t *testing.T) { body(t, kind, library, compression) })
			}
		}
	})
}

func TestOtherClients(t *testing.T) {
	eachCompression(t, func(t *testing.T, kind backend.Kind, library string, compression websocket.Compression) {
		s := start(t, kind, withOptions(websocket.Options{Compression: compression}))
		var client foreign
		if library == "coder" {
			c, response, err := coder.Dial(looptest.Context(t), s.url, &coder.DialOptions{CompressionMode: coder.CompressionContextTakeover})
			require.NoError(t, err)
			assert.Equal(t, compression != 0, response.Header.Get("Sec-WebSocket-Extensions") != "")
			client = fromCoder(c)
		} else {
			c, _, err := (&gorilla.Dialer{EnableCompression: true}).DialContext(looptest.Context(t), s.url, nil)
			require.NoError(t, err)
			client = fromGorilla(c)
		}
		for _, message := range samples() {
			require.NoError(t, client.write(message))
			got, code := client.read()
			require.Zero(t, code)
			require.Equal(t, message, got)
		}
		require.NoError(t, client.close(4000))
		s.requireClosed(t, 4000, io.EOF)
	})
}

func TestOtherServers(t *testing.T) {
	eachCompression(t, func(t *testing.T, kind backend.Kind, library string, compression websocket.Compression) {
		codes := make(chan int, 1)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var other foreign
			if library == "coder" {
				c, err := coder.Accept(w, r, &coder.AcceptOptions{CompressionMode: coderModes[compression]})
				require.NoError(t, err)
				other = fromCoder(c)
			} else {
				c, err := (&gorilla.Upgrader{EnableCompression: true}).Upgrade(w, r, nil)
				require.NoError(t, err)
				other = fromGorilla(c)
			}
			message, code := other.read()
			for ; code == 0; message, code = other.read() {
				assert.NoError(t, other.write(message))
			}
			codes <- code
		}))
		defer server.Close()

		messages := make(chan string, 1)
		client, config := newRecorder(into(messages)), websocket.DialConfig{Options: websocket.Options{Compression: compression}}
		l := looptest.Start(t, loop.Config{Backend: kind})
		c, response, err := websocket.DialWait(looptest.Context(t), l, "ws://"+server.Listener.Addr().String(), client, config)
		require.NoError(t, err)
		assert.Equal(t, compression != 0, response.Header.Get("Sec-WebSocket-Extensions") != "")
		for _, message := range samples() {
			require.NoError(t, c.Send(websocket.Text, []byte(message)))
			require.Equal(t, message, looptest.Await(t, messages))
		}
		require.NoError(t, c.Close(4000, ""))
		assert.Equal(t, 4000, looptest.Await(t, codes))
		client.requireClosed(t, 4000, net.ErrClosed)
	})
}
