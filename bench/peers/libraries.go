//go:build linux

package main

import (
	"bytes"
	"context"
	"net"
	"strings"

	"github.com/valyala/fasthttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/bench/internal/client"
	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
	"github.com/fairloop/fairloop/netconn"
)

// withLibraries has a contestant run fasthttp and grpc-go, unmodified, on its listener.
func withLibraries(c contestant.Contestant, listen func(workload.Job) (net.Listener, error)) contestant.Contestant {
	for kind, serve := range map[workload.Kind]func(workload.Job, net.Listener) error{workload.FastHTTP: serveFastHTTP, workload.GRPC: serveGRPC} {
		c.Kinds[kind] = func(job workload.Job) (contestant.Subject, error) {
			listener, err := listen(job)
			if err != nil {
				return contestant.Subject{}, err
			}
			go func() { contestant.Must(serve(job, listener)) }()
			return contestant.ListeningAt(listener.Addr()), nil
		}
	}
	return c
}

func listenOnLoops(kind backend.Kind) func(workload.Job) (net.Listener, error) {
	return func(job workload.Job) (net.Listener, error) {
		group, err := contestant.NewGroup(kind, job)
		if err != nil {
			return nil, err
		}
		return netconn.Listen(group, job.ListenURL(), netconn.Config{})
	}
}

func serveFastHTTP(job workload.Job, listener net.Listener) error {
	body := wire.Payload(job.Size)
	server := &fasthttp.Server{
		Handler: func(ctx *fasthttp.RequestCtx) { ctx.Response.SetBodyRaw(body) },
		// The client has to know the whole response in advance.
		NoDefaultServerHeader: true, NoDefaultDate: true, NoDefaultContentType: true,
	}
	return server.Serve(listener)
}

const echoMethod = "/bench.Echo/Call"

// echoService is what protoc would generate for a call that returns its argument.
var echoService = grpc.ServiceDesc{
	ServiceName: "bench.Echo",
	Methods: []grpc.MethodDesc{{MethodName: "Call", Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		message := new(wrapperspb.BytesValue)
		return message, decode(message)
	}}},
}

func serveGRPC(_ workload.Job, listener net.Listener) error {
	server := grpc.NewServer(grpc.MaxRecvMsgSize(2 * workload.MaxBurst))
	server.RegisterService(&echoService, nil)
	return server.Serve(listener)
}

func dialGRPC(address string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+strings.TrimPrefix(address, "tcp://"), append(options, grpc.WithNoProxy(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(2*workload.MaxBurst)))...)
}

func callEcho(ctx context.Context, conn *grpc.ClientConn, message []byte) error {
	var reply wrapperspb.BytesValue
	if err := conn.Invoke(ctx, echoMethod, wrapperspb.Bytes(message), &reply); err != nil {
		return err
	}
	return wire.Expect(bytes.NewReader(reply.Value), message)
}

// callGRPC loads the server with grpc-go's own client, which costs about as much.
func callGRPC(job workload.Job, begun func()) (metric.Sample, error) {
	message, calls := wire.Payload(job.Size), make([]func() error, job.Conns)
	for i := range calls {
		conn, err := dialGRPC(job.Server.Addr)
		if err != nil {
			return nil, err
		}
		calls[i] = func() error { return callEcho(context.Background(), conn, message) }
	}
	return client.Repeat(job, begun, calls)
}
