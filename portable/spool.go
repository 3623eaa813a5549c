package portable

import (
	"errors"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	// orphanPatience is how long a closed socket may take to write its spool. A slow reader
	// opens its window only every few minutes.
	orphanPatience = 5 * time.Minute
	// closePatience is how long the end of a loop waits for such sockets, since the
	// end of the process may follow.
	closePatience = 2 * time.Second
)

// A spool is the writing half of a stream, for a connection that can wait for room only
// by writing. A goroutine does that with a copy, and a FIN or a close queues behind it.
type spool struct {
	conn net.Conn
	size int // the most that it holds

	mu      sync.Mutex
	held    int
	written chan struct{} // nil, unless a write is under way
	failure syscall.Errno

	finWanted, closed, resets bool
}

// refusal returns why a write cannot begin, or zero.
func (s *spool) refusal() syscall.Errno {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.written != nil {
		return syscall.EAGAIN
	}
	return s.failure
}

func (s *spool) WriteNow(parts [][]byte) (int, syscall.Errno) {
	if errno := s.refusal(); errno != 0 {
		return 0, errno
	}
	var data []byte
	for _, p := range parts {
		data = append(data, p[:min(len(p), s.size-len(data))]...)
	}
	s.mu.Lock()
	s.held, s.written = len(data), make(chan struct{})
	s.mu.Unlock()
	go s.write(data)
	return len(data), 0
}

func (s *spool) write(data []byte) {
	_, err := s.conn.Write(data)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err != nil:
		s.failure = errnoOf(err)
		_ = setLinger(s.conn, 0) // the peer must not take the stream for complete
	case s.finWanted:
		_ = closeWrite(s.conn) // a read reports a peer that has gone
	}
	if s.closed {
		_ = s.conn.Close() // nobody is left to tell
	}
	close(s.written)
	s.held, s.written = 0, nil
}

// writing returns nil, or a channel that is closed when the write under way has ended.
func (s *spool) writing() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.written
}

func (s *spool) isEmpty() bool { return s.writing() == nil }

func (s *spool) awaitEmpty() {
	if written := s.writing(); written != nil {
		<-written
	}
}

func (s *spool) Unacknowledged() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held
}

func (s *spool) CloseWrite() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch s.finWanted = true; {
	case s.failure != 0:
		return s.failure
	case s.written != nil:
		return nil
	}
	return closeWrite(s.conn)
}

func (s *spool) SetLinger(seconds int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resets = seconds == 0
	return setLinger(s.conn, seconds)
}

func (s *spool) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.written == nil || s.resets {
		return s.conn.Close()
	}
	s.closed = true
	return errors.Join(s.conn.SetReadDeadline(time.Unix(1, 0)), s.conn.SetWriteDeadline(time.Now().Add(orphanPatience)))
}

// awaitSpools waits for closed sockets to write what they hold, up to closePatience.
func awaitSpools(sockets []<-chan struct{}) {
	if len(sockets) == 0 {
		return
	}
	patience := time.NewTimer(closePatience)
	defer patience.Stop()
	for _, written := range sockets {
		select {
		case <-written:
		case <-patience.C:
			return
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return syscall.EOPNOTSUPP
}

// setLinger does nothing to a Unix socket, which has no reset.
func setLinger(conn net.Conn, seconds int) error {
	if tcp, ok := conn.(interface{ SetLinger(int) error }); ok {
		return tcp.SetLinger(seconds)
	}
	return nil
}
