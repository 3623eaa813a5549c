package websocket_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/netconn"
	"github.com/fairloop/fairloop/websocket"
)

// A server that learns who is calling from the HTTP request, and a client for it.
func Example() {
	ctx := context.Background()
	loops, err := loop.NewGroup(loop.GroupConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer loops.Shutdown(ctx) //nolint:errcheck // it fails only at a deadline

	greet := func(c *websocket.Conn, kind websocket.Kind, message []byte) {
		_ = c.Send(kind, fmt.Appendf(nil, "%s, %s", message, c.State()))
	}
	sockets, err := websocket.NewServer(loops, websocket.HandlerFunc(greet), websocket.Config{})
	if err != nil {
		log.Fatal(err)
	}
	listener, err := netconn.Listen(loops, "127.0.0.1:0", netconn.Config{})
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = sockets.Upgrade(w, r, r.FormValue("name")) // it answers a bad request itself
	})}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	replies := make(chan string, 1)
	receive := func(c *websocket.Conn, _ websocket.Kind, message []byte) {
		replies <- string(message)
		_ = c.Close(websocket.Normal, "")
	}
	address := "ws://" + listener.Addr().String() + "/?name=Ann"
	c, _, err := websocket.DialWait(ctx, loops.Next(), address, websocket.HandlerFunc(receive), websocket.DialConfig{})
	if err != nil {
		log.Fatal(err)
	}
	if err := c.Send(websocket.Text, []byte("hello")); err != nil {
		log.Fatal(err)
	}
	fmt.Println(<-replies)
	// Output: hello, Ann
}
