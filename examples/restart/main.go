//go:build unix || windows

// Restart replaces itself with a new process on SIGHUP, and loses no request. It answers lines,
// datagrams and HTTP requests with its process ID, and also takes its sockets from systemd.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"

	"github.com/fairloop/fairloop/codec"
	"github.com/fairloop/fairloop/examples/internal/example"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var (
	udpAddr  = flag.String("udp", "", "also answer datagrams at this `address`")
	httpAddr = flag.String("http", "", "also answer HTTP at this `address`")
	pidFile  = flag.String("pid-file", "", "keep the ID of the serving process in this `file`")
)

func main() {
	web, replaced := newWebsite(), make(chan struct{})
	listen := func(loops loop.Set, addr string) (net.Addr, error) {
		// Whatever else can fail belongs before this: a process that dies takes its clients along.
		h, err := takeOver(*pidFile)
		if err != nil {
			return nil, err
		}
		address, err := serveLines(loops, h, addr)
		if err != nil {
			return nil, err
		}
		if err := cmp.Or(serveUDP(loops, h), serveHTTP(loops, h, web)); err != nil {
			return nil, err
		}
		return address, h.ready(replaced)
	}
	example.Main(example.Program{Addr: "tcp://127.0.0.1:7005", Listen: listen, Done: replaced, Stop: web.Shutdown})
}

func answer(request []byte) []byte { return fmt.Appendf(nil, "%d %s\n", os.Getpid(), request) }

type lines struct{ transport.BaseHandler }

func (lines) OnFrame(c *transport.Conn, line []byte) {
	_, _ = c.Write(answer(line)) // it fails only on a connection that is closing
}

// OnDrain leaves the close to the client, since its next request may be on the way.
func (lines) OnDrain(c *transport.Conn) { fmt.Fprintln(c, "* please reconnect") }

func answerPacket(c *transport.PacketConn, data []byte, from netip.AddrPort) {
	_ = c.WriteTo(answer(data), from) // UDP may drop
}

func serveLines(loops loop.Set, h *handover, addr string) (_ net.Addr, err error) {
	var server *transport.Server
	handler := codec.NewHandler(codec.Line{}, lines{})
	if h.lines != nil {
		server, err = transport.Serve(loops, h.lines, handler, transport.Config{})
	} else {
		server, err = transport.Listen(loops, addr, handler, transport.Config{})
	}
	if err != nil {
		return nil, err
	}
	return server.Addr(), h.keepListener(linesName, server)
}

func serveUDP(loops loop.Set, h *handover) (err error) {
	var server *transport.PacketServer
	switch handler := transport.PacketHandlerFunc(answerPacket); {
	case len(h.packets) > 0:
		server, err = transport.ServeUDP(loops, h.packets, handler, transport.PacketConfig{})
	case *udpAddr != "":
		server, err = transport.ListenUDP(loops, *udpAddr, handler, transport.PacketConfig{})
	default:
		return nil
	}
	if err != nil {
		return err
	}
	log.Print("datagrams on ", server.Addr())
	return h.keepSockets(server)
}
