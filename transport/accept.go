package transport

import (
	"io/fs"
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/loop"
)

// maxHomes bounds an acceptor's cache, since a wildcard can have any number of
// local addresses.
const maxHomes = 1024

type homeKey struct {
	loop     *loop.Loop
	local    netip.AddrPort // only behind a wildcard
	peerName string
}

// An acceptor is one listening socket on one loop.
type acceptor struct {
	server   *Server
	loop     *loop.Loop
	socket   backend.Socket
	wildcard bool
	file     fs.FileInfo // the Unix socket file to remove
	homes    map[homeKey]*home

	retry                       *loop.Timeout
	accepting, stopped, failing bool
}

func (s *Server) addAcceptor(l *loop.Loop, listener net.Listener) error {
	s.addr = listener.Addr()
	fd, err := takeOver(listener)
	if err != nil {
		return err
	}
	tcp, isTCP := s.addr.(*net.TCPAddr)
	a := &acceptor{server: s, loop: l, socket: backend.Socket{FD: fd, Unix: !isTCP}, wildcard: isTCP && tcp.IP.IsUnspecified(), homes: map[homeKey]*home{}}
	a.retry = l.NewTimeout(a.accept)
	s.acceptors = append(s.acceptors, a)
	return nil
}

func (s *Server) start() {
	s.live.Store(int64(len(s.acceptors)))
	s.listening.Store(int64(len(s.acceptors)))
	for _, a := range s.acceptors {
		if loopio.Of(a.loop).Post(a.attach) != nil {
			a.abandon()
		}
	}
}

func (a *acceptor) attach() {
	var err error
	if a.socket.Slot, err = loopio.Of(a.loop).Attach(a); err != nil {
		a.abandon()
		return
	}
	a.accept()
}

// abandon closes a listener whose loop shut down before it could start.
func (a *acceptor) abandon() {
	a.stopped = true
	a.removeFile()
	sys.Close(a.socket.FD)
	a.server.acceptorClosed()
}

func (a *acceptor) accept() {
	a.accepting = true
	loopio.Of(a.loop).Backend().Start(backend.Accept, a.socket)
}

func (a *acceptor) Complete(event *backend.Event) {
	if event.More {
		a.failing = false
		a.admit(int32(event.N))
		return
	}
	a.accepting = false
	switch errno := event.Err; {
	case a.stopped:
		a.close()
	case errno == syscall.ECANCELED, errno == syscall.ECONNABORTED, errno == syscall.EINTR:
		a.accept()
	default:
		// Out of descriptors, accept fails even with no client waiting, so trying
		// again at once would spin.
		if !a.failing {
			loopio.Of(a.loop).Logger().Warn("cannot accept connections, will keep trying", "address", a.server.addr.String(), "error", errno)
		}
		a.failing = true
		a.retry.Reset(retryDelay)
	}
}

func (a *acceptor) Stop(loopio.Stage) {
	if a.stopped {
		return
	}
	if a.stopped = true; a.accepting {
		loopio.Of(a.loop).Backend().Cancel(backend.Accept, a.socket)
	} else {
		a.close()
	}
}

func (a *acceptor) close() {
	a.retry.Stop()
	a.removeFile()
	loopio.Of(a.loop).Backend().Release(a.socket)
	loopio.Of(a.loop).Detach(a.socket.Slot)
	a.server.acceptorClosed()
}

// removeFile spares a file that a successor has put in its place.
func (a *acceptor) removeFile() {
	if a.file == nil {
		return
	}
	path := a.server.addr.String()
	if now, err := os.Lstat(path); err == nil && os.SameFile(now, a.file) {
		_ = os.Remove(path) // the next Listen replaces a stale file
	}
}

// admit sends a new connection to its loop.
func (a *acceptor) admit(fd int32) {
	s, target := a.server, a.loop
	if len(s.acceptors) == 1 {
		target = s.loops.Next()
	}
	if limit := int64(s.config.MaxConns); s.conns.Add(1) > limit && limit > 0 || loopio.Of(target).Hold() != nil {
		s.conns.Add(-1)
		s.refused.Add(1)
		sys.Close(fd)
		return
	}
	s.accepted.Add(1)
	s.live.Add(1)
	if o := &s.config.Socket; a.socket.Unix {
		// A Unix socket inherits nothing from its listener, which took these sizes.
		_ = sys.Configure(fd, false, backend.Options{ReceiveBuffer: o.ReceiveBuffer, SendBuffer: o.SendBuffer})
	}
	c := &Conn{socket: backend.Socket{FD: fd, Unix: a.socket.Unix}}
	c.home = a.homeFor(c, target)
	if target == a.loop {
		c.attachAccepted()
	} else if loopio.Of(target).Post(c.attachAccepted) != nil {
		c.abandon()
	}
}

// homeFor reads the connection's addresses, and returns the home that has them.
func (a *acceptor) homeFor(c *Conn, target *loop.Loop) *home {
	key := homeKey{loop: target}
	if a.socket.Unix {
		key.peerName = sys.PeerPath(c.socket.FD)
	} else {
		peer := sys.PeerAddress(c.socket.FD)
		c.setPeer(peer)
		if key.peerName = peer.Addr().Zone(); a.wildcard {
			key.local = sys.LocalAddress(c.socket.FD)
		}
	}
	if h := a.homes[key]; h != nil {
		return h
	}
	s := a.server
	h := &home{
		loop: target, io: loopio.Of(target), handler: s.handler, options: &s.config.Options,
		shard: s.shards[target], inbound: true, local: s.addr, peerName: key.peerName,
	}
	if a.wildcard {
		h.local = net.TCPAddrFromAddrPort(key.local)
	}
	if len(a.homes) == maxHomes {
		clear(a.homes)
	}
	a.homes[key] = h
	return h
}

// attach gives a new connection its place on the loop.
func (c *Conn) attach() (err error) {
	if c.home.inbound && !c.home.options.KeepReading {
		c.flags.Or(pausesItself)
	}
	c.socket.Slot, err = c.home.io.Attach((*connOwner)(c))
	return err
}

func (c *Conn) attachAccepted() {
	if c.attach() != nil {
		c.abandon()
		return
	}
	s := c.home.shard.server
	if s.config.TLS != nil {
		c.acceptTLS(s.config.TLS, &s.handshakes)
	}
	c.home.shard.add(c)
	if s.config.TLS == nil {
		c.open()
	}
	if stage := loopio.Stage(s.stage.Load()); stage != 0 {
		(*connOwner)(c).Stop(stage)
	}
}

// abandon closes an accepted connection whose loop was aborted before it arrived.
func (c *Conn) abandon() {
	sys.Close(c.socket.FD)
	c.home.io.Release()
	s := c.home.shard.server
	s.conns.Add(-1)
	s.leave()
}
