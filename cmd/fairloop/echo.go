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
		addr, err := f.listenUDP(group)
		return addr, nil, err
	}
	config := transport.Config{Options: transport.Options{IdleTimeout: f.idleTimeout}}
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

// listenUDP gives each loop a socket on one port, and the kernel shares out the peers.
func (f *serveFlags) listenUDP(group *loop.Group) (net.Addr, error) {
	handler := transport.PacketHandlerFunc(echoPacket)
	// ReusePort would join another server on that port and take some of its peers,
	// so a socket without it first shows that the port is free.
	sole, err := transport.ListenPacket(group, f.addr, handler, transport.PacketConfig{})
	if err != nil {
		return nil, err
	}
	if len(group.Loops()) == 1 {
		return sole.Addr(), nil
	}
	_ = sole.Close() // it fails only if the socket is already closing
	<-sole.Done()
	address := f.scheme() + "://" + sole.Addr().String()
	for _, l := range group.Loops() {
		if _, err := transport.ListenPacket(l, address, handler, transport.PacketConfig{ReusePort: true}); err != nil {
			return nil, err
		}
	}
	return sole.Addr(), nil
}

func echo(c *transport.Conn, data []byte) int {
	_, _ = c.Write(data) // it fails only on a connection that is closing
	return len(data)
}

func echoPacket(c *transport.PacketConn, data []byte, from netip.AddrPort) {
	_ = c.WriteTo(data, from) // UDP may drop
}
