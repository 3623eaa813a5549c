//go:build linux

package main

import (
	"math"
	"net/http"

	"github.com/lesismal/llib/std/crypto/tls"
	"github.com/lesismal/nbio"
	"github.com/lesismal/nbio/logging"
	"github.com/lesismal/nbio/nbhttp"
	"github.com/lesismal/nbio/nbhttp/websocket"

	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// startNbioHTTP serves HTTP or WebSocket without a goroutine for each connection.
func startNbioHTTP(job workload.Job) (contestant.Subject, error) {
	logging.SetLevel(logging.LevelNone)
	network, address := job.ListenAddr()
	upgrader, addresses := nbioUpgrader(job), []string{address}
	config := nbhttp.Config{
		Network: network, NPoller: job.Loops, MaxLoad: math.MaxInt32, Handler: contestant.HTTPHandler(job),
		ReadBufferSize: max(frameBuffer(job), nbio.DefaultReadBufferSize), MaxWebsocketFramePayloadSize: workload.MaxBurst, ReleaseWebsocketPayload: true,
		// The handlers never block, so they need not go through its pool of goroutines.
		ServerExecutor: func(task func()) { task() },
	}
	if job.Kind != workload.HTTP {
		config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = upgrader.Upgrade(w, r, nil) })
	}
	if job.Kind.Secure() {
		standard, err := wire.TLSConfig()
		if err != nil {
			return contestant.Subject{}, err
		}
		certificate := tls.Certificate{Certificate: standard.Certificates[0].Certificate, PrivateKey: standard.Certificates[0].PrivateKey}
		config.AddrsTLS, config.TLSConfig = addresses, &tls.Config{Certificates: []tls.Certificate{certificate}}
	} else {
		config.Addrs = addresses
	}
	upgrader.Engine = nbhttp.NewEngine(config)
	err := upgrader.Engine.Start() // which writes the port into addresses
	return contestant.Subject{Endpoint: workload.Endpoint{Addr: network + "://" + addresses[0]}}, err
}

func nbioUpgrader(job workload.Job) *websocket.Upgrader {
	var room audience[*websocket.Conn]
	upgrader := websocket.NewUpgrader()
	upgrader.KeepaliveTime, upgrader.MessageLengthLimit = 0, workload.MaxBurst // or each message resets a timer
	upgrader.OnMessage(func(c *websocket.Conn, kind websocket.MessageType, message []byte) {
		members := room.route(&job, c, message, func() { _ = c.WriteMessage(kind, message) })
		for _, member := range members {
			_ = member.WriteMessage(kind, message)
		}
	})
	return upgrader
}
