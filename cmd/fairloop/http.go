package main

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// requestTimeout bounds the wait for an HTTP request.
const requestTimeout = 10 * time.Second

// serveHTTP runs server on a goroutine of its own, until stop is called.
func serveHTTP(server *http.Server, listener net.Listener, logger *slog.Logger) (stop func()) {
	server.ErrorLog = slog.NewLogLogger(logger.Handler(), slog.LevelWarn)
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("HTTP is no longer served", "address", listener.Addr(), "error", err)
		}
	}()
	return func() { _ = server.Close() } // nothing is left to do about a failure
}
