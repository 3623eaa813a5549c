// Proxy relays each connection to an upstream, with backpressure and half-close in
// both directions.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"

	"github.com/fairloop/fairloop/examples/internal/example"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

type proxy struct {
	transport.BaseHandler
	to string
}

func (p proxy) OnOpen(client *transport.Conn) {
	client.Pause() // until there is somewhere for its input to go
	join := func(upstream *transport.Conn, err error) {
		if err != nil {
			slog.Warn("no upstream for a client", "error", err)
			client.Abort()
			return
		}
		client.Forward(upstream)
	}
	if err := transport.Dial(client.Context(), client.Loop(), p.to, transport.BaseHandler{}, transport.DialConfig{}, join); err != nil {
		join(nil, err)
	}
}

// OnDrain lets streams run until the shutdown's deadline, also those that are still dialling.
func (proxy) OnDrain(*transport.Conn) {}

func (proxy) OnClose(client *transport.Conn, cause error) {
	slog.Info("ended", "client", client.RemoteAddr(), "up", client.BytesIn(), "down", client.BytesOut(), "cause", cause)
}

// checkAddress finds a malformed address before the first client does. A dial that
// is already cancelled reads its address, and connects to nothing.
func checkAddress(l *loop.Loop, address string) error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	if _, err := transport.DialWait(ctx, l, address, transport.BaseHandler{}, transport.DialConfig{}); !errors.Is(err, context.Canceled) {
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
			return example.Serve(loops, addr, proxy{to: *to}, transport.Config{})
		},
	})
}
