package transport

import (
	"cmp"
	"errors"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

// Listen serves a TCP or Unix address on loops, and returns once it is listening.
// A Unix socket file is replaced if nothing listens on it, and removed at shutdown.
// It waits only to resolve a host name.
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
		listener, err := s.listen(&e, loopio.Of(l).Network(), config.Socket.forBackend(config.ReusePort))
		if err != nil {
			for _, opened := range s.listeners {
				err = errors.Join(err, opened.Close())
			}
			return nil, err
		}
		s.listeners = append(s.listeners, listener)
		e.address = listener.Addr().String() // the others take the port that the first was given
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
	served, err := loopio.Of(loops.Loops()[0]).Network().Serve(listener, config.Socket.forBackend(false))
	if err != nil {
		return nil, err
	}
	s.listeners = []backend.Listener{served}
	s.start()
	return s, nil
}

// isFile tells a Unix path from a name in the abstract namespace.
func (e *endpoint) isFile() bool { return e.isUnix() && !strings.HasPrefix(e.address, "@") }

// listen notes a socket file only if this call has made it, which a network in memory does not.
func (s *Server) listen(e *endpoint, network backend.Network, options backend.Options) (backend.Listener, error) {
	if !e.isFile() {
		return network.Listen(e.network, e.address, options)
	}
	_, absent := os.Lstat(e.address)
	listener, err := network.Listen(e.network, e.address, options)
	if errors.Is(err, syscall.EADDRINUSE) && isStale(e.address) && os.Remove(e.address) == nil {
		absent = fs.ErrNotExist
		listener, err = network.Listen(e.network, e.address, options)
	}
	if file, gone := os.Lstat(e.address); err == nil && absent != nil && gone == nil {
		s.socketFile.Store(&file)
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
