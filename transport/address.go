package transport

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/fairloop/fairloop/loop"
)

// ErrBadAddress is wrapped by the error for a malformed address.
var ErrBadAddress = errors.New("transport: bad address")

// maxUnixPath is the room in a sockaddr_un.
const maxUnixPath = 107

var (
	streamNetworks = []string{"tcp", "tcp4", "tcp6", "unix"}
	packetNetworks = []string{"udp", "udp4", "udp6"}
)

// An endpoint is a parsed address.
type endpoint struct {
	network string
	address string // as package net takes it
	host    string
}

// parseEndpoint reads an address in one of networks, the first by default.
func parseEndpoint(text string, networks []string) (endpoint, error) {
	e := endpoint{network: networks[0], address: strings.TrimSpace(text)}
	if scheme, rest, found := strings.Cut(e.address, "://"); found {
		e.network, e.address = strings.ToLower(scheme), rest
	}
	if err := e.parse(networks); err != nil {
		return e, fmt.Errorf("%w %q: %w", ErrBadAddress, text, err)
	}
	return e, nil
}

func (e *endpoint) parse(networks []string) error {
	if !slices.Contains(networks, e.network) {
		return fmt.Errorf("the scheme must be one of %s", strings.Join(networks, ", "))
	}
	if e.isUnix() {
		if e.address == "" || len(e.address) > maxUnixPath {
			return fmt.Errorf("a socket's path must have 1 to %d bytes", maxUnixPath)
		}
		return nil
	}
	host, port, err := net.SplitHostPort(strings.TrimSuffix(e.address, "/"))
	if problem, ok := errors.AsType[*net.AddrError](err); ok {
		return fmt.Errorf("%s; write host:port, or [host]:port for IPv6", problem.Err)
	}
	if _, err := net.LookupPort(e.network, port); err != nil {
		return errors.New("the port must be a number from 0 to 65535, or the name of a service")
	}
	e.address, e.host = net.JoinHostPort(host, port), host
	return nil
}

// Network and String make it a net.Addr, for errors.
func (e endpoint) Network() string { return e.network }
func (e endpoint) String() string  { return e.address }

func (e *endpoint) isUnix() bool { return e.network == "unix" }

// checkListen refuses to listen where that would block a loop or come too late.
func (e *endpoint) checkListen(loops []*loop.Loop) error {
	if _, err := netip.ParseAddr(e.host); err != nil && e.host != "" && loop.OnAnyLoop() {
		return fmt.Errorf("transport: resolving %q: %w", e.host, loop.ErrWouldBlock)
	}
	return checkRunning(loops)
}

func checkRunning(loops []*loop.Loop) error {
	if slices.ContainsFunc(loops, func(l *loop.Loop) bool { return l.State() != loop.Running }) {
		return loop.ErrClosed
	}
	return nil
}

// checkStream refuses a socket of messages, which a stream's reads would cut short.
func checkStream(local net.Addr) error {
	if network := local.Network(); !slices.Contains(streamNetworks, network) {
		return fmt.Errorf("transport: cannot adopt a %s socket as a stream", network)
	}
	return nil
}
