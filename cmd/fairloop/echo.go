package main

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/netip"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/metrics"
	"github.com/fairloop/fairloop/transport"
)

// A service is an echo server that is listening.
type service struct {
	url        string
	collectors []prometheus.Collector
	stop       func() // comes before the loops' shutdown
}

func newService(addr net.Addr, collectors ...prometheus.Collector) *service {
	return &service{url: addr.Network() + "://" + addr.String(), collectors: collectors, stop: func() {}}
}

// listen starts the echo service on every loop. After an error, the group's shutdown
// closes whatever was opened.
func (f *serveFlags) listen(group *loop.Group, logger *slog.Logger) (*service, error) {
	if f.isUDP() {
		server, err := transport.ListenUDP(group, f.addr, transport.PacketHandlerFunc(echoPacket), transport.PacketConfig{})
		if err != nil {
			return nil, err
		}
		return newService(server.Addr()), nil
	}
	config := transport.Config{Options: transport.Options{IdleTimeout: f.idleTimeout}, Preface: f.proxy}
	if f.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
		if err != nil {
			return nil, fmt.Errorf("loading certificate %q and key %q: %w", f.certFile, f.keyFile, err)
		}
		config.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	if f.isWebSocket() {
		return f.listenWebSocket(group, config, logger)
	}
	server, err := transport.Listen(group, f.addr, transport.HandlerFunc(echo), config)
	if err != nil {
		return nil, err
	}
	return newService(server.Addr(), metrics.NewCollector(nil, server)), nil
}

func echo(c *transport.Conn, data []byte) int {
	_, _ = c.Write(data) // it fails only on a connection that is closing
	return len(data)
}

func echoPacket(c *transport.PacketConn, data []byte, from netip.AddrPort) {
	_ = c.WriteTo(data, from) // UDP may drop
}
