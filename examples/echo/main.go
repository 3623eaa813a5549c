// Echo sends back whatever it receives.
package main

import (
	"flag"
	"fmt"
	"log"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

func echo(c *transport.Conn, data []byte) (consumed int) {
	_, _ = c.Write(data) // it fails only on a connection that is closing
	return len(data)
}

func main() {
	var config loop.GroupConfig
	flag.TextVar(&config.Backend, "backend", backend.Auto, "auto, uring, epoll or portable")
	addr := flag.String("addr", "tcp://127.0.0.1:7000", "address to listen on")
	flag.Parse()
	loops, err := loop.NewGroup(config)
	if err != nil {
		log.Fatal(err)
	}
	server, err := transport.Listen(loops, *addr, transport.HandlerFunc(echo), transport.Config{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("listening on %s://%v\n", server.Addr().Network(), server.Addr())
	<-server.Done()
}
