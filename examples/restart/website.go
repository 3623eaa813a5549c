//go:build unix || windows

package main

import (
	"log"
	"net/http"
	"time"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/netconn"
)

// newWebsite returns a server whose Shutdown asks clients to reconnect, and loses no request.
func newWebsite() *netconn.HTTPServer {
	return netconn.NewHTTPServer(&http.Server{Handler: http.HandlerFunc(answerRequest), ReadHeaderTimeout: 10 * time.Second})
}

func answerRequest(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = w.Write(answer([]byte(r.URL.EscapedPath()))) // it fails only if the client has gone
}

func serveHTTP(loops loop.Set, h *handover, web *netconn.HTTPServer) (err error) {
	var listener *netconn.Listener
	switch {
	case h.http != nil:
		listener, err = netconn.Serve(loops, h.http, netconn.Config{})
	case *httpAddr != "":
		listener, err = netconn.Listen(loops, *httpAddr, netconn.Config{})
	default:
		return nil
	}
	if err != nil {
		return err
	}
	go func() { _ = web.Serve(listener) }() // until its Shutdown
	log.Print("HTTP on ", listener.Addr())
	return h.keepListener(httpName, listener.Server())
}
