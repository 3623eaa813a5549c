package memnet

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/fairloop/fairloop/backend"
)

// A place is a port, or a Unix name.
type place struct {
	protocol string
	port     uint16
	name     string
}

// A binding is a socket's claim on a place, for one IP address or for all.
type binding struct {
	place
	ip            netip.Addr
	shared, only6 bool // SO_REUSEPORT and IPV6_V6ONLY
	listener      *Listener
	packets       *PacketConn
}

// covers reports whether traffic to ip reaches the binding.
func (b *binding) covers(ip netip.Addr) bool {
	switch {
	case !b.ip.IsUnspecified():
		return b.ip == ip
	case b.ip.Is4():
		return ip.Is4()
	}
	return ip.Is6() || !b.only6
}

func (b *binding) addr() net.Addr {
	return addrOf(b.protocol, backend.Address{IP: netip.AddrPortFrom(b.ip, b.port), Name: b.name})
}

func addrOf(protocol string, a backend.Address) net.Addr {
	if protocol == "udp" {
		return net.UDPAddrFromAddrPort(a.IP)
	}
	return a.Addr()
}

// resolve reads an address. To bind to a host name makes that name known.
func (n *Network) resolve(network, address string, binds bool) (*binding, error) {
	b := &binding{place: place{protocol: strings.TrimRight(network, "46")}, only6: strings.HasSuffix(network, "6")}
	switch b.protocol {
	case "unix":
		b.name = address
		return b, nil
	case "tcp", "udp":
	default:
		return nil, net.UnknownNetworkError(network)
	}
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := net.LookupPort(network, service)
	if err != nil {
		return nil, err
	}
	if b.ip, err = n.lookUp(host, binds); err != nil {
		return nil, err
	}
	switch b.port = uint16(port); {
	case strings.HasSuffix(network, "4") && host == "":
		b.ip = netip.IPv4Unspecified()
	case strings.HasSuffix(network, "4") && b.ip.Is6(), b.only6 && b.ip.Is4():
		return nil, &net.AddrError{Err: "no suitable address found", Addr: host}
	case network == b.protocol && binds && b.ip.IsUnspecified():
		b.ip = netip.IPv6Unspecified() // as in package net, it serves both versions
	}
	if !binds && b.ip.IsUnspecified() {
		if b.ip = loopback4; b.only6 || host == "::" {
			b.ip = netip.IPv6Loopback()
		}
	}
	return b, nil
}

func (n *Network) lookUp(host string, binds bool) (netip.Addr, error) {
	if host == "" {
		return netip.IPv6Unspecified(), nil
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap(), nil
	}
	name := strings.ToLower(strings.TrimSuffix(host, "."))
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, known := n.names[name]; !known && !binds {
		return netip.Addr{}, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	} else if !known {
		n.names[name], n.nextIP = n.nextIP, n.nextIP.Next()
	}
	return n.names[name], nil
}

// bind claims b's place, or a free one if it has none. The caller holds n.mu, as do those
// of unbind, freePlace and route.
func (n *Network) bind(b *binding) error {
	if b.port == 0 && b.name == "" {
		b.place = n.freePlace(b.protocol)
	}
	for _, other := range n.bindings[b.place] {
		if (b.covers(other.ip) || other.covers(b.ip)) && (!b.shared || !other.shared) {
			return os.NewSyscallError("bind", syscall.EADDRINUSE)
		}
	}
	n.bindings[b.place] = append(n.bindings[b.place], b)
	return nil
}

func (n *Network) unbind(b *binding) {
	if n.bindings[b.place] = slices.DeleteFunc(n.bindings[b.place], func(other *binding) bool { return other == b }); len(n.bindings[b.place]) == 0 {
		delete(n.bindings, b.place)
	}
}

func (n *Network) freePlace(protocol string) place {
	for {
		p := place{protocol: protocol, port: n.nextPort}
		if n.nextPort = max(n.nextPort+1, firstPort); protocol == "unix" {
			p.name, p.port = fmt.Sprintf("@%05x", p.port), 0
		}
		if n.bindings[p] == nil {
			return p
		}
	}
}

// route returns the socket that traffic from a port reaches, or nil.
func (n *Network) route(to place, ip netip.Addr, from uint16) *binding {
	reached := slices.DeleteFunc(slices.Clone(n.bindings[to]), func(b *binding) bool { return !b.covers(ip) })
	if len(reached) == 0 {
		return nil
	}
	return reached[int(from)%len(reached)]
}

func sourceFor(to netip.Addr) netip.Addr {
	if to.Is4() {
		return loopback4
	}
	return netip.IPv6Loopback()
}
