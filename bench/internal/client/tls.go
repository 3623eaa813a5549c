package client

import (
	"crypto/tls"
	"errors"
	"net"
	"os"

	"github.com/fairloop/fairloop/bench/internal/wire"
)

// A tlsClient shakes hands on a net.Conn, and from then on works in memory, so
// that the generator can do its I/O.
type tlsClient struct {
	net.Conn // nil once the generator has it
	session  *tls.Conn
	in, out  []byte
}

// plaintext is shared by the clients, which all run on the generator's goroutine.
var plaintext [16 << 10]byte

// handshake returns a client that goes on using conn until that field is cleared.
func handshake(conn net.Conn) (*tlsClient, error) {
	config, err := wire.TLSConfig()
	if err != nil {
		return nil, err
	}
	c := &tlsClient{Conn: conn}
	c.session = tls.Client(c, config)
	return c, c.session.Handshake()
}

func (c *tlsClient) Read(p []byte) (int, error) {
	if c.Conn != nil {
		return c.Conn.Read(p)
	}
	if len(c.in) == 0 {
		return 0, os.ErrDeadlineExceeded // which crypto/tls recovers from
	}
	n := copy(p, c.in)
	c.in = c.in[n:]
	return n, nil
}

func (c *tlsClient) Write(p []byte) (int, error) {
	if c.Conn != nil {
		return c.Conn.Write(p)
	}
	c.out = append(c.out, p...)
	return len(p), nil
}

// seal returns p's records, which are valid until the next call.
func (c *tlsClient) seal(p []byte) ([]byte, error) {
	c.out = c.out[:0]
	_, err := c.session.Write(p)
	return c.out, err
}

// check decrypts records, and returns what is still wanted after them.
func (c *tlsClient) check(want, records []byte) ([]byte, error) {
	for c.in = records; ; {
		n, err := c.session.Read(plaintext[:])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return wire.Check(want, plaintext[:n])
		}
		if err == nil {
			want, err = wire.Check(want, plaintext[:n])
		}
		if err != nil {
			return nil, err
		}
	}
}
