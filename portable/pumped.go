package portable

import (
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// pumpSize is the most that a pumped stream holds each way.
const pumpSize = 16 << 10

// A pumpedStream is the stream of any net.Conn. It learns of input by reading it.
type pumpedStream struct {
	*spool
	room []byte // Await reads into it, and only while nothing is unread

	readMu sync.Mutex
	unread []byte
	end    error
}

func newPumpedStream(conn net.Conn) *pumpedStream {
	return &pumpedStream{spool: &spool{conn: conn, size: pumpSize}, room: make([]byte, pumpSize)}
}

func (s *pumpedStream) Ready(write bool) bool {
	if write {
		return s.isEmpty()
	}
	s.readMu.Lock()
	defer s.readMu.Unlock()
	return len(s.unread) > 0 || s.end != nil
}

func (s *pumpedStream) Await(write bool) {
	if write {
		s.awaitEmpty()
		return
	}
	for !s.Ready(false) {
		n, err := s.conn.Read(s.room)
		s.readMu.Lock()
		s.unread, s.end = s.room[:n], err
		s.readMu.Unlock()
	}
}

func (s *pumpedStream) ReadNow(p []byte) (int, syscall.Errno) {
	s.readMu.Lock()
	defer s.readMu.Unlock()
	switch n := copy(p, s.unread); {
	case n > 0:
		s.unread = s.unread[n:]
		return n, 0
	case s.end != nil:
		return 0, readErrno(s.end)
	}
	return 0, syscall.EAGAIN
}

// pumpedPackets is the same for a net.PacketConn, whose writes must not wait.
type pumpedPackets struct {
	conn net.PacketConn
	room []byte // Await reads into it, and only while nothing is held
	held atomic.Pointer[heldDatagram]
}

type heldDatagram struct {
	size int
	from net.Addr
	err  error
}

func newPumpedPackets(conn net.PacketConn) *pumpedPackets {
	return &pumpedPackets{conn: conn, room: make([]byte, maxDatagram)}
}

func (p *pumpedPackets) Ready(write bool) bool { return write || p.held.Load() != nil }

func (p *pumpedPackets) Await(write bool) {
	if !p.Ready(write) {
		n, from, err := p.conn.ReadFrom(p.room)
		p.held.Store(&heldDatagram{n, from, err})
	}
}

// ReadFrom may be called once Ready is true.
func (p *pumpedPackets) ReadFrom(data []byte) (int, net.Addr, error) {
	d := p.held.Load()
	defer p.held.Store(nil)
	return copy(data, p.room[:d.size]), d.from, d.err
}

func (*pumpedPackets) SetReadDeadline(time.Time) error { return nil }
