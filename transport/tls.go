package transport

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/internal/sys"
)

const (
	recordSize = 16 << 10
	// Plaintext is encrypted, and decrypted input offered, this much at a time.
	tlsBatch = 128 << 10
)

// A tlsSession runs crypto/tls over memory. Writes stay plaintext in Conn.out, under
// its watermarks and caps, and are encrypted when they can be sent, so a phase's
// writes share records.
type tlsSession struct {
	conn *Conn
	tls  *tls.Conn
	wire *buffer.Output // ciphertext to send; guarded by conn.mu

	handshake

	// The loop's, after the handshake.
	incoming       []byte // ciphertext that crypto/tls has yet to read
	notified       bool   // the peer sent close_notify
	onlyNotifyLeft bool   // ours is all that is left to send
	notifySent     bool
}

func (c *Conn) session() *tlsSession {
	if x := c.extras.Load(); x != nil {
		return x.tls
	}
	return nil
}

// TLS returns the negotiated state, such as the ALPN protocol, server name and peer
// certificates, and whether the connection uses TLS. It is goroutine-safe.
func (c *Conn) TLS() (tls.ConnectionState, bool) {
	t := c.session()
	if t == nil {
		return tls.ConnectionState{}, false
	}
	if !t.established { // asking would wait for the handshake
		return tls.ConnectionState{}, true
	}
	return t.tls.ConnectionState(), true
}

// received decrypts ciphertext and offers the result.
func (t *tlsSession) received(data []byte) {
	c := t.conn
	if !c.at(opened) {
		t.feed(data)
		return
	}
	block := buffer.Get(tlsBatch)
	defer block.Release()
	t.incoming = data
	var err error
	for err == nil && !c.is(failed) && !c.at(closing) {
		plain := block.Bytes[:0]
		for err == nil && len(plain) < tlsBatch {
			var n int
			n, err = t.tls.Read(plain[len(plain):tlsBatch])
			plain = plain[:len(plain)+n]
		}
		if len(plain) > 0 {
			c.input(plain)
		}
	}
	t.incoming = nil
	switch {
	case err == nil, errors.Is(err, errNoInput):
	case errors.Is(err, io.EOF):
		t.notified = true
		c.steps |= peerFinished
		c.touch()
	default:
		t.abandon(err)
	}
}

// abandon closes after a TLS error, whose alert should still reach the peer.
func (t *tlsSession) abandon(err error) {
	if t.notifySent = true; t.conn.Unsent() > 0 {
		t.conn.fail(err)
	} else {
		t.conn.beginClose(err)
	}
}

// encrypt fills an empty wire with the next output, or else with close_notify.
func (t *tlsSession) encrypt() {
	c := t.conn
	c.mu.Lock()
	busy := t.wire != nil
	c.mu.Unlock()
	if busy || !c.at(opened) {
		return
	}
	block := buffer.Get(tlsBatch)
	defer block.Release()
	plain, err := t.nextPlaintext(block.Bytes)
	switch {
	case err != nil:
	case len(plain) > 0:
		if _, err = t.tls.Write(plain); err == nil && c.consume(len(plain)) && c.Unsent() == 0 {
			c.touch() // it became writable
		}
	case c.at(finWanted) && !t.notifySent:
		t.notifySent, t.onlyNotifyLeft = true, true
		err = t.tls.CloseWrite()
	}
	if err != nil {
		c.fail(err)
	}
}

// nextPlaintext returns the front of the output, in scratch unless it is one slice
// or fills records by itself.
func (t *tlsSession) nextPlaintext(scratch []byte) ([]byte, error) {
	parts, file := t.conn.gather(&t.conn.out)
	if len(parts) == 0 && file != nil {
		n, errno := sys.ReadAt(file.FD, scratch[:min(file.Size, tlsBatch)], file.Offset)
		if errno != 0 {
			return nil, os.NewSyscallError("pread", errno)
		}
		if n == 0 {
			return nil, errShortFile
		}
		return scratch[:n], nil
	}
	if len(parts) == 1 || len(parts) > 1 && len(parts[0]) >= recordSize {
		return parts[0][:min(len(parts[0]), tlsBatch)], nil
	}
	for _, p := range parts {
		scratch = append(scratch, p[:min(len(p), tlsBatch-len(scratch))]...)
	}
	return scratch, nil
}

// sent drops n bytes of ciphertext, and reports whether there is more to send.
func (t *tlsSession) sent(n int) (more bool) {
	c := t.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	t.wire = t.wire.Consume(int64(n))
	return t.wire != nil || c.out != nil
}

// close frees the session. The caller holds conn.mu.
func (t *tlsSession) close() {
	t.wire = t.wire.Discard()
	t.endHandshake()
}

// errNoInput suspends crypto/tls, which keeps a partial record and can be called
// again after a temporary error.
var errNoInput error = noInput{}

type noInput struct{}

func (noInput) Error() string   { return "no input yet" }
func (noInput) Timeout() bool   { return true }
func (noInput) Temporary() bool { return true }

// A tlsPipe is the net.Conn under crypto/tls.
type tlsPipe tlsSession

func (p *tlsPipe) Read(into []byte) (int, error) {
	t := (*tlsSession)(p)
	if !t.established {
		return t.awaitInput(into)
	}
	if len(t.incoming) == 0 {
		return 0, errNoInput
	}
	n := copy(into, t.incoming)
	t.incoming = t.incoming[n:]
	return n, nil
}

func (p *tlsPipe) Write(data []byte) (int, error) {
	c := p.conn
	c.mu.Lock()
	if c.is(closed) {
		c.mu.Unlock()
		return 0, net.ErrClosed
	}
	if p.wire == nil {
		p.wire = buffer.NewOutput()
	}
	p.wire.Copy(data)
	// Only a peer that asks for key updates and never reads can pile this up.
	overLimit := p.wire.Memory() > 8*tlsBatch
	c.mu.Unlock()
	if overLimit {
		c.fail(ErrOutputLimit)
	}
	if !p.established || p.incoming != nil {
		c.touch() // or else this is encrypt, and the send follows
	}
	return len(data), nil
}

// Close is how crypto/tls interrupts a handshake, which close has already done.
func (*tlsPipe) Close() error                     { return nil }
func (p *tlsPipe) LocalAddr() net.Addr            { return p.conn.LocalAddr() }
func (p *tlsPipe) RemoteAddr() net.Addr           { return p.conn.RemoteAddr() }
func (*tlsPipe) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*tlsPipe) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*tlsPipe) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
