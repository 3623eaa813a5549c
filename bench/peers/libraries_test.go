//go:build linux

package main

import (
	"bytes"
	"context"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/netconn"
)

// sizes cross the buffers of both libraries, and netconn's own limits.
var sizes = []int{0, 1, 4096, 70_000, 3 << 20}

// onNetconn runs a test with a listener and a dialer on each backend.
func onNetconn(t *testing.T, test func(t *testing.T, listener net.Listener, dial func(context.Context, string) (net.Conn, error))) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		loops := looptest.StartGroup(t, loop.GroupConfig{Config: loop.Config{Backend: kind}})
		listener, err := netconn.Listen(loops, "127.0.0.1:0", netconn.Config{})
		require.NoError(t, err)
		test(t, listener, func(ctx context.Context, address string) (net.Conn, error) {
			return netconn.Dialer{Loops: loops}.DialContext(ctx, "tcp", address)
		})
	})
}

// concurrently runs exchange with a message of each size, several at once.
func concurrently(exchange func(message []byte) error) error {
	var group errgroup.Group
	for _, size := range slices.Repeat(sizes, 3) {
		group.Go(func() error { return exchange(wire.Payload(size)) })
	}
	return group.Wait()
}

func TestFastHTTPRunsOnNetconn(t *testing.T) {
	onNetconn(t, func(t *testing.T, listener net.Listener, dial func(context.Context, string) (net.Conn, error)) {
		server := &fasthttp.Server{Handler: func(ctx *fasthttp.RequestCtx) { ctx.SetBody(ctx.PostBody()) }, ReadTimeout: time.Minute}
		served := make(chan error, 1)
		go func() { served <- server.Serve(listener) }()
		// With fewer connections than requests, each is used again.
		poster := &fasthttp.HostClient{
			Addr: listener.Addr().String(), MaxConns: 3, MaxConnWaitTimeout: time.Minute,
			Dial: func(address string) (net.Conn, error) { return dial(t.Context(), address) },
		}
		require.NoError(t, concurrently(func(message []byte) error {
			var request fasthttp.Request
			var response fasthttp.Response
			request.SetRequestURI("http://localhost/")
			request.Header.SetMethod(fasthttp.MethodPost)
			request.SetBody(message)
			err := poster.Do(&request, &response)
			assert.True(t, bytes.Equal(message, response.Body()), "a body of %d bytes", len(message))
			return err
		}))
		// The server has to end the connections that the client keeps.
		require.NoError(t, server.Shutdown())
		require.NoError(t, <-served)
		poster.CloseIdleConnections()
	})
}

func TestGRPCRunsOnNetconn(t *testing.T) {
	onNetconn(t, func(t *testing.T, listener net.Listener, dial func(context.Context, string) (net.Conn, error)) {
		server := grpc.NewServer()
		server.RegisterService(&echoService, nil)
		served := make(chan error, 1)
		go func() { served <- server.Serve(listener) }()
		conn, err := dialGRPC(listener.Addr().String(), grpc.WithContextDialer(dial))
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, concurrently(func(message []byte) error { return callEcho(t.Context(), conn, message) }))
		server.GracefulStop()
		require.NoError(t, <-served)
	})
}
