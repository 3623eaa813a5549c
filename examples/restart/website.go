//go:build unix || windows

package main

import (
	"context"
	"errors"
	"log"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/netconn"
)

// A website is net/http on netconn.
type website struct {
	server   *http.Server
	listener *netconn.Listener // or nil
	stopping atomic.Bool
}

func (s *website) serve(loops loop.Set, h *handover) (err error) {
	switch {
	case h.http != nil:
		s.listener, err = netconn.Serve(loops, h.http, netconn.Config{})
	case *httpAddr != "":
		s.listener, err = netconn.Listen(loops, *httpAddr, netconn.Config{})
	default:
		return nil
	}
	if err != nil {
		return err
	}
	s.server = &http.Server{Handler: s, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = s.server.Serve(s.listener) }() // until stop
	log.Print("HTTP on ", s.listener.Addr())
	return h.keepListener(httpName, s.listener.Server())
}

func (s *website) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.stopping.Load() {
		w.Header().Set("Connection", "close") // so that a busy client moves between two requests
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = w.Write(answer([]byte(r.URL.EscapedPath()))) // it fails only if the client has gone
}

// stop drains first, since Shutdown drops the request of a client that has only just connected.
func (s *website) stop(ctx context.Context) error {
	if s.listener == nil {
		return nil
	}
	s.stopping.Store(true)
	return errors.Join(s.listener.Drain(ctx), s.server.Shutdown(ctx))
}
