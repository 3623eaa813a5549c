// Proxy relays each connection to an upstream, with backpressure and half-close in
// both directions.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/fairloop/fairloop/examples/internal/example"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// By default a write times out only while it keeps the other side paused.
var options = transport.Options{WriteTimeout: time.Minute}

// relay handles either side. Its state is the other side, which is on the same loop.
type relay struct{ transport.BaseHandler }

func other(c *transport.Conn) *transport.Conn {
	conn, _ := c.State().(*transport.Conn)
	return conn
}

func (relay) OnData(c *transport.Conn, data []byte) int {
	_, _ = other(c).Write(data) // a failure comes to OnClose
	return len(data)
}

func (relay) OnEOF(c *transport.Conn) { _ = other(c).CloseWrite() }

// OnDrain lets streams run until the shutdown's deadline. Closing now would make
// one that was cut short look complete.
func (relay) OnDrain(*transport.Conn) {}

// OnClose passes on a failure. After EOF both ways the other side ends by itself.
func (relay) OnClose(c *transport.Conn, cause error) {
	if other(c) != nil && !errors.Is(cause, io.EOF) {
		other(c).Abort()
	}
}

// front is the client's side, which waits until its upstream is connected.
type front struct {
	relay
	to string
}

func (f front) OnOpen(client *transport.Conn) {
	client.Pause()
	join := func(upstream *transport.Conn, err error) {
		switch {
		case err != nil:
			slog.Warn("no upstream for a client", "error", err)
			client.Abort()
		case client.Closed():
			upstream.Abort()
		default:
			client.SetState(upstream)
			client.Link(upstream)
			upstream.Link(client)
			client.Resume()
		}
	}
	config := transport.DialConfig{Options: options, State: client}
	if err := transport.Dial(client.Context(), client.Loop(), f.to, f.relay, config, join); err != nil {
		join(nil, err)
	}
}

// checkAddress finds a malformed address before the first client does. A dial that
// is already cancelled reads its address, and connects to nothing.
func checkAddress(l *loop.Loop, address string) error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	if _, err := transport.DialWait(ctx, l, address, relay{}, transport.DialConfig{}); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func main() {
	to := flag.String("to", "tcp://127.0.0.1:7000", "`address` of the upstream: tcp://HOST:PORT or unix://PATH")
	example.Main(example.Program{
		Addr: "tcp://127.0.0.1:7003",
		Listen: func(loops loop.Set, addr string) (net.Addr, error) {
			if err := checkAddress(loops.Next(), *to); err != nil {
				return nil, fmt.Errorf("-to: %w", err)
			}
			return example.Serve(loops, addr, front{to: *to}, transport.Config{Options: options})
		},
	})
}
