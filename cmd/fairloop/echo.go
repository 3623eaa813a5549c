package main

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// listen starts the echo service on every loop. A UDP one has no Server. After an
// error, the group's shutdown closes whatever was opened.
func (f *serveFlags) listen(group *loop.Group) (net.Addr, []*transport.Server, error) {
	if f.isUDP() {
		server, err := transport.ListenUDP(group, f.addr, transport.PacketHandlerFunc(echoPacket), transport.PacketConfig{})
		if err != nil {
			return nil, nil, err
		}
		return server.Addr(), nil, nil
	}
	config := transport.Config{Options: transport.Options{IdleTimeout: f.idleTimeout}, Preface: f.proxy}
	if f.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
		if err != nil {
			return nil, nil, fmt.Errorf("loading certificate %q and key %q: %w", f.certFile, f.keyFile, err)
		}
		config.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	server, err := transport.Listen(group, f.addr, transport.HandlerFunc(echo), config)
	if err != nil {
		return nil, nil, err
	}
	return server.Addr(), []*transport.Server{server}, nil
}

func echo(c *transport.Conn, data []byte) int {
	_, _ = c.Write(data) // it fails only on a connection that is closing
	return len(data)
}

func echoPacket(c *transport.PacketConn, data []byte, from netip.AddrPort) {
	_ = c.WriteTo(data, from) // UDP may drop
}
