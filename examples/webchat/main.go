// Webchat is a chat room for browsers: one page, and a WebSocket behind it.
package main

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fairloop/fairloop/examples/internal/example"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/netconn"
	"github.com/fairloop/fairloop/websocket"
)

const (
	maxMessage = 4 << 10
	maxName    = 32
	// maxBacklog is how far a member may fall behind before it is dropped.
	maxBacklog = 4 << 20
)

//go:embed index.html
var page []byte

// A room is the handler of all members. The state of each is its name.
type room struct {
	members websocket.Group
	guests  atomic.Int64
}

func (r *room) OnOpen(c *websocket.Conn) {
	r.members.Join(c)
	r.tell(c, "joined", "")
}

func (r *room) OnMessage(c *websocket.Conn, kind websocket.Kind, message []byte) {
	if kind != websocket.Text {
		_ = c.Close(websocket.UnsupportedData, "send text") // or it has closed already
		return
	}
	r.tell(c, "said", string(message))
}

func (r *room) OnClose(c *websocket.Conn, _ error) { r.tell(c, "left", "") }

func (r *room) tell(who *websocket.Conn, event, text string) {
	// Strings always encode, and as valid text.
	message, _ := json.Marshal(map[string]string{"name": who.State().(string), "event": event, "text": text})
	_ = r.members.Broadcast(websocket.Text, message)
}

func (r *room) nameOf(request *http.Request) string {
	if name := strings.TrimSpace(request.URL.Query().Get("name")); name != "" {
		return fmt.Sprintf("%.*s", maxName, name)
	}
	return fmt.Sprint("guest", r.guests.Add(1))
}

func main() {
	mux, chat := http.NewServeMux(), new(room)
	server := &http.Server{Handler: mux, ReadTimeout: time.Minute, WriteTimeout: time.Minute}
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page) })

	listen := func(loops loop.Set, addr string) (net.Addr, error) {
		sockets, err := websocket.NewServer(loops, chat, websocket.Config{
			Options: websocket.Options{MaxMessage: maxMessage, Compression: websocket.CompressMessages},
		})
		if err != nil {
			return nil, err
		}
		mux.HandleFunc("GET /chat", func(w http.ResponseWriter, r *http.Request) {
			// A login would be checked here, as in any other handler.
			_, _ = sockets.Upgrade(w, r, chat.nameOf(r)) // it has answered a bad request itself
		})

		var config netconn.Config
		config.MaxOutput = maxBacklog
		listener, err := netconn.Listen(loops, addr, config)
		if err != nil {
			return nil, err
		}
		go func() {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				log.Fatal(err)
			}
		}()
		return listener.Addr(), nil
	}
	// The loops' shutdown, which follows that of the server, says goodbye to the members.
	example.Main(example.Program{Addr: "tcp://127.0.0.1:8081", Listen: listen, Stop: server.Shutdown})
}
