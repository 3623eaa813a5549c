//go:build linux

package netconn_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/netconn"
)

// A net/http server and client, both on loops.
func Example() {
	loops, err := loop.NewGroup(loop.GroupConfig{})
	if err != nil {
		log.Fatal(err)
	}
	listener, err := netconn.Listen(loops, "127.0.0.1:0", netconn.Config{})
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "hello")
	})}
	go func() { _ = server.Serve(listener) }()

	client := &http.Client{Transport: &http.Transport{DialContext: netconn.Dialer{Loops: loops}.DialContext}}
	response, err := client.Get("http://" + listener.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	_, _ = io.Copy(os.Stdout, response.Body)
	_ = response.Body.Close()

	// The loops go last, since they wait for every connection to be closed.
	ctx := context.Background()
	client.CloseIdleConnections()
	fmt.Println(server.Shutdown(ctx), loops.Shutdown(ctx))
	// Output:
	// hello
	// <nil> <nil>
}
