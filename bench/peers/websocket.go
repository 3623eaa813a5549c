//go:build linux

package main

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"sync"
	"unicode/utf8"

	coder "github.com/coder/websocket"
	gorilla "github.com/gorilla/websocket"
	"github.com/lxzan/gws"

	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// The WebSocket libraries that give each connection a goroutine. Text is checked for
// UTF-8 everywhere: by the library if it can, and else by the handler.

// An audience is the connections that a broadcast goes to.
type audience[C any] struct {
	mu      sync.Mutex
	members []C
}

// route returns whom a message from c goes to, or else calls echo. Members are never
// removed, since each turn's first connection starts a new audience.
func (a *audience[C]) route(job *workload.Job, c C, message []byte, echo func()) []C {
	if job.Kind != workload.WSBroadcast {
		echo()
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(message) > 1 {
		return a.members
	}
	if message[0] == wire.JoinFirst {
		a.members = nil
	}
	a.members = append(a.members, c)
	echo() // under the lock, since gorilla panics if a broadcast overlaps it
	return nil
}

// frameBuffer holds a burst with its frames' headers.
func frameBuffer(job workload.Job) int {
	const longestHeader = 14
	return job.BufferSize() + job.Depth*longestHeader
}

func serveHandler(job workload.Job, handler http.HandlerFunc) (contestant.Subject, error) {
	listener, err := contestant.Listen(job)
	if err != nil {
		return contestant.Subject{}, err
	}
	return contestant.ServeHTTP(listener, handler), nil
}

func gwsContestant() contestant.Contestant {
	return contestant.Contestant{Name: "gws", Kinds: contestant.Serving(startGws, workload.WebSockets...)}
}

type gwsHandler struct {
	gws.BuiltinEventHandler
	job  workload.Job
	room audience[*gws.Conn]
}

// OnMessage leaves the errors of writes to the next read, as the other handlers do.
func (h *gwsHandler) OnMessage(c *gws.Conn, message *gws.Message) {
	defer message.Close()
	members := h.room.route(&h.job, c, message.Bytes(), func() { _ = c.WriteMessage(message.Opcode, message.Bytes()) })
	if members == nil {
		return
	}
	broadcaster := gws.NewBroadcaster(message.Opcode, message.Bytes())
	defer broadcaster.Close()
	for _, member := range members {
		_ = broadcaster.Broadcast(member)
	}
}

func startGws(job workload.Job) (contestant.Subject, error) {
	listener, err := contestant.Listen(job)
	if err != nil {
		return contestant.Subject{}, err
	}
	server := gws.NewServer(&gwsHandler{job: job}, &gws.ServerOption{
		ReadBufferSize: frameBuffer(job), ReadMaxPayloadSize: workload.MaxBurst, WriteMaxPayloadSize: workload.MaxBurst, CheckUtf8Enabled: true,
	})
	server.OnError = func(net.Conn, error) {} // or it logs each reset
	go func() { contestant.Must(server.RunListener(listener)) }()
	return contestant.ListeningAt(listener.Addr()), nil
}

func gorillaContestant() contestant.Contestant {
	return contestant.Contestant{Name: "gorilla", Kinds: contestant.Serving(startGorilla, workload.WebSockets...)}
}

func startGorilla(job workload.Job) (contestant.Subject, error) {
	upgrader := gorilla.Upgrader{ReadBufferSize: frameBuffer(job), WriteBufferSize: frameBuffer(job), WriteBufferPool: new(sync.Pool)}
	var room audience[*gorilla.Conn]
	serve := func(c *gorilla.Conn) {
		defer c.Close()
		for message := new(bytes.Buffer); ; message.Reset() {
			kind, reader, err := c.NextReader()
			if err == nil {
				_, err = message.ReadFrom(reader)
			}
			if err != nil || kind == gorilla.TextMessage && !utf8.Valid(message.Bytes()) {
				return
			}
			members := room.route(&job, c, message.Bytes(), func() { _ = c.WriteMessage(kind, message.Bytes()) })
			if members == nil {
				continue
			}
			prepared, err := gorilla.NewPreparedMessage(kind, message.Bytes())
			contestant.Must(err)
			for _, member := range members {
				_ = member.WritePreparedMessage(prepared)
			}
		}
	}
	return serveHandler(job, func(w http.ResponseWriter, r *http.Request) {
		if c, err := upgrader.Upgrade(w, r, nil); err == nil {
			go serve(c) // so that net/http can free what it holds for the request
		}
	})
}

func coderContestant() contestant.Contestant {
	return contestant.Contestant{Name: "coder", Kinds: contestant.Serving(startCoder, workload.WebSockets...)}
}

func startCoder(job workload.Job) (contestant.Subject, error) {
	var room audience[*coder.Conn]
	serve := func(ctx context.Context, c *coder.Conn) {
		defer func() { _ = c.CloseNow() }()
		c.SetReadLimit(workload.MaxBurst)
		for message := new(bytes.Buffer); ; message.Reset() {
			kind, reader, err := c.Reader(ctx)
			if err == nil {
				_, err = message.ReadFrom(reader)
			}
			if err != nil || kind == coder.MessageText && !utf8.Valid(message.Bytes()) {
				return
			}
			members := room.route(&job, c, message.Bytes(), func() { _ = c.Write(ctx, kind, message.Bytes()) })
			for _, member := range members {
				_ = member.Write(ctx, kind, message.Bytes())
			}
		}
	}
	return serveHandler(job, func(w http.ResponseWriter, r *http.Request) {
		if c, err := coder.Accept(w, r, nil); err == nil {
			go serve(context.Background(), c)
		}
	})
}
