package contestant

import (
	"net/http"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/netconn"
	"github.com/fairloop/fairloop/websocket"
)

func listenAdapter(job workload.Job, group *loop.Group) (listener *netconn.Listener, err error) {
	var config netconn.Config
	if job.Kind.Secure() {
		if config.TLS, err = wire.TLSConfig(); err != nil {
			return nil, err
		}
	}
	return netconn.Listen(group, job.ListenURL(), config)
}

func serveAdapter(job workload.Job, group *loop.Group) (Subject, error) {
	listener, err := listenAdapter(job, group)
	if err != nil {
		return Subject{}, err
	}
	server := netconn.NewHTTPServer(&http.Server{Handler: HTTPHandler(job)})
	go func() { Must(server.Serve(listener)) }()
	return ListeningAt(listener.Addr()), nil
}

func serveWebSockets(job workload.Job, group *loop.Group) (Subject, error) {
	// An error means that the connection has closed, and its client will notice.
	handle := func(c *websocket.Conn, kind websocket.Kind, message []byte) { _ = c.Send(kind, message) }
	if job.Kind == workload.WSBroadcast {
		var room websocket.Group
		handle = func(c *websocket.Conn, kind websocket.Kind, message []byte) {
			if len(message) > 1 {
				Must(room.Broadcast(kind, message))
				return
			}
			room.Join(c)
			_ = c.Send(kind, message)
		}
	}
	server, err := websocket.NewServer(group, websocket.HandlerFunc(handle), websocket.Config{Options: websocket.Options{MaxMessage: max(job.Size, metric.MiB)}})
	if err != nil {
		return Subject{}, err
	}
	listener, err := listenAdapter(job, group)
	if err != nil {
		return Subject{}, err
	}
	return ServeHTTP(listener, server), nil
}
