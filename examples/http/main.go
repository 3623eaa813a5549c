// Http runs an ordinary net/http server on loops, with HTTP/1.1 and unencrypted
// HTTP/2. An idle connection has no goroutine and no buffer.
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/fairloop/fairloop/examples/internal/example"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/netconn"
)

const maxBody = 1 << 20

func main() {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", hello)
	mux.HandleFunc("POST /echo", echo)
	server := &http.Server{Handler: mux, ReadTimeout: time.Minute, WriteTimeout: time.Minute, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	web := netconn.NewHTTPServer(server)

	listen := func(loops loop.Set, addr string) (net.Addr, error) {
		listener, err := netconn.Listen(loops, addr, netconn.Config{})
		if err != nil {
			return nil, err
		}
		go func() {
			if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				log.Fatal(err)
			}
		}()
		return listener.Addr(), nil
	}
	// The server shuts down first, since the loops wait for it to close its connections.
	example.Main(example.Program{Addr: "tcp://127.0.0.1:8080", Listen: listen, Stop: web.Shutdown})
}

func hello(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "hello over %s\n", r.Proto) }

func echo(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	} else {
		w.Header().Set("Content-Type", "application/octet-stream") // a browser must not run it
		_, _ = w.Write(body)                                       // it fails only if the client has gone
	}
}
