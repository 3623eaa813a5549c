package portable

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/posix"
	"github.com/fairloop/fairloop/internal/sys"
)

// host is the System of package net.
type host struct{}

func (host) Listen(network, address string, options backend.Options) (net.Listener, error) {
	if err := checkOptions(options); err != nil {
		return nil, err
	}
	config := net.ListenConfig{KeepAlive: -1, Control: beforeBind(options)}
	config.SetMultipathTCP(false) // slower, and it lacks some options
	opened, err := config.Listen(context.Background(), network, address)
	return opened, posix.Error(err)
}

func (host) ListenPacket(network, address string, options backend.Options) (net.PacketConn, error) {
	if err := checkOptions(options); err != nil {
		return nil, err
	}
	config := net.ListenConfig{Control: beforeBind(options)}
	opened, err := config.ListenPacket(context.Background(), network, address)
	return opened, posix.Error(err)
}

func (host) Dial(ctx context.Context, network, address string, resolver *net.Resolver, options backend.Options) (net.Conn, error) {
	if err := checkOptions(options); err != nil {
		return nil, err
	}
	dialer := net.Dialer{Resolver: resolver, KeepAlive: -1, Control: beforeBind(options)}
	conn, err := dialer.DialContext(ctx, network, address)
	return conn, posix.Error(err)
}

// TakeOver makes a copy where it can, so that a deferred Close of the original does no harm.
func (host) TakeOver(socket io.Closer) (io.Closer, error) {
	leaveFile(socket)
	switch socket.(type) {
	case *net.TCPListener, *net.UnixListener, *net.TCPConn, *net.UnixConn, *net.UDPConn:
	default:
		_ = socket.Close() // the error below says more
		return nil, fmt.Errorf("cannot adopt a %T: it is not a socket of package net", socket)
	}
	if !canCopySockets {
		return socket, socket.(interface{ SetDeadline(time.Time) error }).SetDeadline(time.Time{})
	}
	defer socket.Close()
	if _, listens := socket.(net.Listener); listens {
		return copySocket(socket, net.FileListener)
	}
	return copySocket(socket, net.FileConn)
}

func copySocket[T any](socket any, open func(*os.File) (T, error)) (copied T, err error) {
	if _, ok := rawOf(socket); !ok || !canCopySockets {
		return copied, fmt.Errorf("portable: a socket cannot be copied here: %w", errors.ErrUnsupported)
	}
	f, err := copyFile(socket.(syscall.Conn))
	if err != nil {
		return copied, err
	}
	defer f.Close()
	return open(f)
}

func isTCP(addr net.Addr) bool { return addr != nil && strings.HasPrefix(addr.Network(), "tcp") }

// rawOf returns the way to a socket's descriptor, if it has one.
func rawOf(socket any) (syscall.RawConn, bool) {
	conn, ok := socket.(syscall.Conn)
	if !ok || !hasDescriptors {
		return nil, false
	}
	raw, err := conn.SyscallConn()
	return raw, err == nil
}

// checkOptions refuses what package net would pass over in silence where it has no descriptors.
func checkOptions(o backend.Options) error {
	if !hasDescriptors && (o.ReusePort || o.UserTimeout > 0 || o.Control != nil) {
		return fmt.Errorf("portable: %s has no ReusePort, UserTimeout or Control: %w", runtime.GOOS, errors.ErrUnsupported)
	}
	return nil
}

func beforeBind(options backend.Options) func(network, address string, raw syscall.RawConn) error {
	if !hasDescriptors {
		return nil
	}
	return func(network, _ string, raw syscall.RawConn) error {
		return sys.Control(raw, func(fd uintptr) error { return apply(fd, strings.HasPrefix(network, "tcp"), options) })
	}
}

// configure applies the options to a socket that was opened without them.
func configure(socket any, local net.Addr, options backend.Options) error {
	raw, ok := rawOf(socket)
	if !ok {
		return nil
	}
	return sys.Control(raw, func(fd uintptr) error { return apply(fd, isTCP(local), options) })
}

func apply(fd uintptr, tcp bool, options backend.Options) error {
	if err := setOptions(fd, tcp, options); err != nil || options.Control == nil {
		return err
	}
	return options.Control(fd)
}

// tune sets the options of TCP that package net chooses for itself as it connects.
func tune(conn net.Conn, options backend.Options) error {
	tcp, ok := conn.(*net.TCPConn)
	if !ok || !hasDescriptors {
		return nil
	}
	if options.KeepAlive <= 0 {
		return errors.Join(tcp.SetNoDelay(options.NoDelay), tcp.SetKeepAlive(false))
	}
	// As in package net, an old system that cannot time its probes still connects.
	_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: options.KeepAlive, Interval: options.KeepAlive, Count: sys.KeepAliveProbes})
	return tcp.SetNoDelay(options.NoDelay)
}
