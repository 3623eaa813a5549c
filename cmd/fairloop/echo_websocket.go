package main

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/metrics"
	"github.com/fairloop/fairloop/netconn"
	"github.com/fairloop/fairloop/transport"
	"github.com/fairloop/fairloop/websocket"
)

const maxEchoedMessage = 32 << 20

// listenWebSocket echoes messages on any path.
func (f *serveFlags) listenWebSocket(group *loop.Group, config transport.Config, logger *slog.Logger) (*service, error) {
	_, address, _ := strings.Cut(strings.TrimSpace(f.addr), "://")
	address, path, _ := strings.Cut(address, "/")
	if path != "" {
		return nil, fmt.Errorf("%w %q: leave out the path, since every path echoes", transport.ErrBadAddress, f.addr)
	}
	options := websocket.Options{MaxMessage: maxEchoedMessage, Compression: websocket.CompressMessages}
	if f.idleTimeout > 0 {
		options.Heartbeat = -1 // pings would count as traffic
	}
	echo, err := websocket.NewServer(group, websocket.HandlerFunc(echoMessage), websocket.Config{Options: options})
	if err != nil {
		return nil, err
	}
	listener, err := netconn.Listen(group, address, netconn.Config{Config: config})
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: echo, ReadTimeout: requestTimeout}
	server.SetKeepAlivesEnabled(false) // a request that is not upgraded is refused
	url := f.scheme() + "://" + listener.Addr().String()
	return &service{
		url:        url,
		collectors: []prometheus.Collector{metrics.NewCollector(nil, listener.Server()), metrics.NewWebSocketCollector(url, echo)},
		stop:       serveHTTP(server, listener, logger), // upgraded connections are left to the loops' shutdown
	}, nil
}

func echoMessage(c *websocket.Conn, kind websocket.Kind, message []byte) {
	_ = c.Send(kind, message) // it fails only on a connection that is closing
}
