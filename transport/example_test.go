//go:build linux

package transport_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"strings"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func echo(c *transport.Conn, data []byte) int {
	_, _ = c.Write(data) // a failure comes to OnClose
	return len(data)
}

// exchange sends a request and FIN with package net, and returns the whole reply.
func exchange(server *transport.Server, request string) string {
	client := must(net.DialTCP("tcp", nil, server.Addr().(*net.TCPAddr)))
	defer client.Close()
	must(io.WriteString(client, request))
	_ = client.CloseWrite() // the read reports a failure
	return string(must(io.ReadAll(client)))
}

func ExampleListen() {
	loops := must(loop.NewGroup(loop.GroupConfig{}))
	defer loops.Shutdown(context.Background()) //nolint:errcheck // it has no deadline to miss

	server := must(transport.Listen(loops, "tcp://127.0.0.1:0", transport.HandlerFunc(echo), transport.Config{}))
	fmt.Println(exchange(server, "hello"))
	// Output: hello
}

// A handler that takes one line at a time is called again for each, and an
// incomplete one is kept for it.
func ExampleHandlerFunc() {
	l := must(loop.New(loop.Config{}))
	defer l.Shutdown(context.Background()) //nolint:errcheck // it has no deadline to miss

	quote := transport.HandlerFunc(func(c *transport.Conn, data []byte) int {
		line, _, complete := bytes.Cut(data, []byte("\n"))
		if !complete {
			return 0
		}
		fmt.Fprintf(c, "%q\n", line)
		return len(line) + 1
	})
	server := must(transport.Listen(l, "127.0.0.1:0", quote, transport.Config{Options: transport.Options{MaxInput: 4096}}))
	fmt.Print(exchange(server, "one\ntwo\nthr"))
	// Output:
	// "one"
	// "two"
}

// A hold keeps the client's EOF from closing the connection before the reply is made.
func ExampleConn_Hold() {
	l := must(loop.New(loop.Config{}))
	defer l.Shutdown(context.Background()) //nolint:errcheck // it has no deadline to miss

	server := must(transport.Listen(l, "127.0.0.1:0", transport.HandlerFunc(func(c *transport.Conn, data []byte) int {
		request, release := string(data), c.Hold()
		go func() {
			defer release()
			_ = c.WriteWait(c.Context(), []byte(strings.ToUpper(request))) // a failure comes to OnClose
		}()
		return len(data)
	}), transport.Config{}))
	fmt.Println(exchange(server, "hello"))
	// Output: HELLO
}

func ExampleDial() {
	l := must(loop.New(loop.Config{}))
	defer l.Shutdown(context.Background()) //nolint:errcheck // it has no deadline to miss
	server := must(transport.Listen(l, "127.0.0.1:0", transport.HandlerFunc(echo), transport.Config{}))

	replies := make(chan string, 1)
	client := transport.HandlerFunc(func(c *transport.Conn, data []byte) int {
		replies <- string(data)
		_ = c.Close() // it is open during OnData
		return len(data)
	})
	err := transport.Dial(context.Background(), l, server.Addr().String(), client, transport.DialConfig{}, func(c *transport.Conn, err error) {
		must(must(c, err).Write([]byte("hello")))
	})
	fmt.Println(<-must(replies, err))
	// Output: hello
}

func ExampleListenPacket() {
	l := must(loop.New(loop.Config{}))
	defer l.Shutdown(context.Background()) //nolint:errcheck // it has no deadline to miss

	socket := must(transport.ListenPacket(l, "udp://127.0.0.1:0", transport.PacketHandlerFunc(
		func(c *transport.PacketConn, data []byte, from netip.AddrPort) {
			_ = c.WriteTo(data, from) // UDP may drop it anyway
		}), transport.PacketConfig{}))

	client := must(net.Dial("udp", socket.Addr().String()))
	defer client.Close()
	must(io.WriteString(client, "hello"))
	reply := make([]byte, 16)
	fmt.Printf("%s\n", reply[:must(client.Read(reply))])
	// Output: hello
}
