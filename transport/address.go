package transport

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/fairloop/fairloop/internal/sys"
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
	port    uint16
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
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return errors.New("the port must be a number from 0 to 65535")
	}
	e.address, e.host, e.port = net.JoinHostPort(host, port), host, uint16(number)
	return nil
}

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

// listenConfig has package net apply the options before it binds.
func (e *endpoint) listenConfig(options *SocketOptions, reusePort bool) *net.ListenConfig {
	config := &net.ListenConfig{Control: func(network, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) { err = options.apply(int32(fd), strings.HasPrefix(network, "tcp"), reusePort) })
		return errors.Join(controlErr, err)
	}}
	config.SetMultipathTCP(false) // slower, and it lacks some options
	return config
}

// takeOver moves a socket of package net's out of Go's poller. It closes the
// original, also on failure.
func takeOver(socket interface{ Close() error }) (int32, error) {
	defer func() { _ = socket.Close() }() // the copy keeps the socket open
	switch s := socket.(type) {
	case *net.UnixListener:
		s.SetUnlinkOnClose(false)
	case *net.TCPListener, *net.TCPConn, *net.UnixConn, *net.UDPConn:
	default:
		return -1, fmt.Errorf("transport: cannot adopt a %T: it is not a socket of package net", socket)
	}
	return sys.Duplicate(socket.(syscall.Conn))
}
