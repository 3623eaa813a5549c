package transport

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/loop"
)

// Listen serves a TCP or Unix address on loops, and returns once it is listening.
// A Unix socket file is replaced if nothing listens on it, and removed at shutdown.
func Listen(loops loop.Set, address string, handler Handler, config Config) (*Server, error) {
	e, err := parseEndpoint(address, streamNetworks)
	if err != nil {
		return nil, err
	}
	s, err := newServer(loops, handler, config)
	if err != nil {
		return nil, err
	}
	if e.isUnix() && config.ReusePort {
		return nil, errors.New("transport: ReusePort does not apply to Unix sockets")
	}
	all := loops.Loops()
	if err := e.checkListen(all); err != nil {
		return nil, err
	}
	if !config.ReusePort {
		all = all[:1]
	}
	for _, l := range all {
		listener, err := e.listen(e.listenConfig(&config.Socket, config.ReusePort))
		if err == nil {
			err = s.addAcceptor(l, listener)
		}
		if err != nil {
			for _, a := range s.acceptors {
				sys.Close(a.socket.FD)
			}
			return nil, err
		}
		e.address = s.addr.String() // the others take the port that the first was given
	}
	if e.isFile() {
		s.acceptors[0].file, _ = os.Lstat(e.address) // if it is gone, there is none to remove
	}
	s.start()
	return s, nil
}

// Serve is Listen for a TCP or Unix listener of package net that is already open,
// such as one from socket activation. It takes over the socket and closes listener,
// also on failure, and leaves a Unix socket's file in place.
func Serve(loops loop.Set, listener net.Listener, handler Handler, config Config) (*Server, error) {
	s, err := newServer(loops, handler, config)
	if err == nil {
		err = cmp.Or(checkStream(listener.Addr()), checkRunning(loops.Loops()))
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	if err := s.addAcceptor(loops.Loops()[0], listener); err != nil {
		return nil, err
	}
	socket := s.acceptors[0].socket
	if err := config.Socket.apply(socket.FD, !socket.Unix, false); err != nil {
		sys.Close(socket.FD)
		return nil, err
	}
	s.start()
	return s, nil
}

// isFile tells a Unix path from a name in the abstract namespace.
func (e *endpoint) isFile() bool { return e.isUnix() && !strings.HasPrefix(e.address, "@") }

func (e *endpoint) listen(config *net.ListenConfig) (net.Listener, error) {
	listener, err := config.Listen(context.Background(), e.network, e.address)
	if errors.Is(err, syscall.EADDRINUSE) && e.isFile() && isStale(e.address) && os.Remove(e.address) == nil {
		return config.Listen(context.Background(), e.network, e.address)
	}
	return listener, err
}

// isStale reports whether path is a socket that nothing listens on.
func isStale(path string) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		_ = conn.Close() // it only had to connect
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
