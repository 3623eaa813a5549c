package fairtest

import (
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// maxUnread is where a peer stops reading, so that a test of endless output settles.
	maxUnread = 16 << 20
	// sendPiece fits the buffers of a connection, and so arrives as one read.
	sendPiece = 64 << 10
)

// A Peer is the far end of a connection. It reads whatever comes, unless it is told to stop,
// and none of its methods waits for time to pass. Like the kit's they settle, can fail the
// test, and are for the test's goroutine alone.
type Peer struct {
	kit     *Kit
	conn    net.Conn
	earlier chan struct{} // closed once the last send or FIN has been made

	mu       sync.Mutex
	changed  sync.Cond
	received []byte
	unsent   int
	ended    error // the reading
	refused  error // a send
	stopped  bool
}

// NewPeer makes a peer of a connection on the kit's network, such as a *tls.Conn over one from
// DialContext. It settles, and closes conn when the test ends. It is not goroutine-safe.
func (k *Kit) NewPeer(conn net.Conn) *Peer {
	p := &Peer{kit: k, conn: conn, earlier: make(chan struct{})}
	p.changed.L = &p.mu
	close(p.earlier)
	k.sockets = append(k.sockets, closer(p.close))
	go p.read()
	k.Settle()
	return p
}

type closer func() error

func (c closer) Close() error { return c() }

func (p *Peer) read() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for room := make([]byte, 4<<10); p.ended == nil; {
		if p.stopped || len(p.received) >= maxUnread {
			p.changed.Wait()
			continue
		}
		p.mu.Unlock()
		n, err := p.conn.Read(room)
		p.mu.Lock()
		if p.received = append(p.received, room[:n]...); p.ended == nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			p.ended = err
		}
	}
}

// update changes the peer's state, and has its reader look again.
func (p *Peer) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Signal()
}

// inTurn runs step behind the earlier ones, which may be waiting for room, and settles.
func (p *Peer) inTurn(step func()) {
	earlier, done := p.earlier, make(chan struct{})
	p.earlier = done
	go func() {
		defer close(done)
		<-earlier
		step()
	}()
	p.kit.Settle()
}

// Addr returns the peer's own address, which is the handler's RemoteAddr. It is goroutine-safe.
func (p *Peer) Addr() net.Addr { return p.conn.LocalAddr() }

// Send sends each part and settles after it, so that the handler reads the stream cut at just
// those places, and after every 64 KiB. What the other end has no room for waits. It is not
// goroutine-safe.
func (p *Peer) Send(parts ...string) {
	for _, part := range parts {
		p.update(func() { p.unsent += len(part) })
		for piece := range slices.Chunk([]byte(part), sendPiece) {
			p.inTurn(func() { p.write(piece) })
		}
	}
}

func (p *Peer) write(piece []byte) {
	n, err := p.conn.Write(piece)
	p.update(func() {
		if p.unsent -= n; p.refused == nil {
			p.refused = err
		}
	})
}

// Trickle sends data one byte at a time. It is not goroutine-safe.
func (p *Peer) Trickle(data string) {
	for i := range len(data) {
		p.Send(data[i : i+1])
	}
}

// Unsent returns how many bytes the other end has not made room for, in steps of 64 KiB. The
// network itself holds 128 KiB each way. It is not goroutine-safe.
func (p *Peer) Unsent() (n int) {
	p.kit.Settle()
	p.update(func() { n = p.unsent })
	return n
}

// Received returns what has arrived since the last call, or the next 16 MiB or so of it. It is
// not goroutine-safe.
func (p *Peer) Received() (data string) {
	p.kit.Settle()
	p.update(func() { data, p.received = string(p.received), nil })
	p.kit.Settle()
	return data
}

// Expect fails the test unless Received returns want. It is not goroutine-safe.
func (p *Peer) Expect(want string) {
	p.kit.t.Helper()
	got := p.Received()
	for more := got; more != "" && len(got) < len(want); got += more {
		more = p.Received()
	}
	if got == want {
		return
	}
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	from := max(same-40, 0)
	p.kit.t.Fatalf("fairtest: the peer got %d bytes and expected %d (Err: %v). From byte %d:\n got %.200q\nwant %.200q",
		len(got), len(want), p.Err(), from, got[from:], want[from:])
}

// Err returns nil while the other end may still send, io.EOF once the peer has read up to its
// FIN, and an error that wraps syscall.ECONNRESET after a reset. It is not goroutine-safe.
func (p *Peer) Err() (err error) {
	p.kit.Settle()
	p.update(func() {
		// A reset is reported once, and a read after a failed write finds a plain end.
		if err = p.ended; errors.Is(p.refused, syscall.ECONNRESET) {
			err = p.refused
		}
	})
	return err
}

// StopReading leaves further input in the network, and then with its sender. It is not
// goroutine-safe.
func (p *Peer) StopReading() { p.setStopped(true, time.Unix(1, 0)) }

// ResumeReading undoes StopReading. It is not goroutine-safe.
func (p *Peer) ResumeReading() { p.setStopped(false, time.Time{}) }

func (p *Peer) setStopped(stopped bool, deadline time.Time) {
	p.kit.Settle()
	p.update(func() {
		p.stopped = stopped
		_ = p.conn.SetReadDeadline(deadline) // a closed peer has nothing to stop
	})
	p.kit.Settle()
}

// CloseWrite sends FIN behind what was sent, and goes on reading. It is not goroutine-safe.
func (p *Peer) CloseWrite() {
	p.kit.t.Helper()
	half, ok := p.conn.(interface{ CloseWrite() error })
	if !ok {
		p.kit.t.Fatalf("fairtest: a %T has no CloseWrite", p.conn)
	}
	p.inTurn(func() { _ = half.CloseWrite() }) // Err tells of a reset
}

// Close closes the connection, and drops what is unsent. As in TCP, input that is unread or that
// comes later is answered with a reset. It is not goroutine-safe.
func (p *Peer) Close() {
	p.kit.Settle()
	_ = p.close() // Err tells of a reset
	p.kit.Settle()
}

func (p *Peer) close() error {
	p.update(func() {
		if p.ended == nil {
			p.ended = net.ErrClosed
		}
	})
	return p.conn.Close()
}

// Reset ends a TCP connection with RST. It is not goroutine-safe.
func (p *Peer) Reset() {
	p.kit.t.Helper()
	p.kit.Settle()
	bare := p.conn
	if secured, ok := bare.(interface{ NetConn() net.Conn }); ok {
		bare = secured.NetConn()
	}
	tcp, ok := bare.(interface{ SetLinger(int) error })
	if !ok {
		p.kit.t.Fatalf("fairtest: a %T cannot be reset", p.conn)
	}
	_, _ = tcp.SetLinger(0), bare.Close() // it may have been closed
	p.Close()
}
