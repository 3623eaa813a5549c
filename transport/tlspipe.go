package transport

import (
	"errors"
	"net"
	"time"

	"github.com/fairloop/fairloop/internal/buffer"
)

// errNoInput suspends crypto/tls, which keeps a partial record and can be called
// again after a temporary error.
var errNoInput error = noInput{}

type noInput struct{}

func (noInput) Error() string   { return "no input yet" }
func (noInput) Timeout() bool   { return true }
func (noInput) Temporary() bool { return true }

// A tlsPipe is the net.Conn under crypto/tls. The handshake's goroutine calls it, and after
// that the loop.
type tlsPipe tlsLayer

func (p *tlsPipe) Read(into []byte) (int, error) {
	if !p.established {
		return p.handshake.read(p.conn, into)
	}
	if len(p.incoming) == 0 {
		return 0, errNoInput
	}
	n := copy(into, p.incoming)
	p.incoming = p.incoming[n:]
	return n, nil
}

func (p *tlsPipe) Write(data []byte) (int, error) {
	c := p.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.status().phase >= phaseAborting {
		return 0, net.ErrClosed
	}
	if p.ciphertext == nil {
		p.ciphertext = buffer.NewOutput()
	}
	p.ciphertext.Copy(data)
	if p.established && p.incoming == nil {
		return len(data), nil // this is prepare, and the send follows
	}
	if p.unasked += len(data); p.unasked > maxUnasked {
		c.moveLocked(aborted, ErrOutputLimit)
	}
	c.touch()
	return len(data), nil
}

// Close is how crypto/tls interrupts a handshake, which the layer has already done.
func (*tlsPipe) Close() error                     { return nil }
func (p *tlsPipe) LocalAddr() net.Addr            { return p.conn.LocalAddr() }
func (p *tlsPipe) RemoteAddr() net.Addr           { return p.conn.RemoteAddr() }
func (*tlsPipe) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*tlsPipe) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*tlsPipe) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
