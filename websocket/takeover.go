package websocket

import (
	"errors"
	"net"

	"github.com/fairloop/fairloop/netconn"
	"github.com/fairloop/fairloop/transport"
)

// takeOver puts conn on a loop. Unless it fails and closes conn, opened is called there
// before any input.
func (s *Server) takeOver(c *Conn, conn net.Conn, early []byte, opened func(*transport.Conn)) error {
	err := netconn.Detach(conn, early, (*wire)(c), opened)
	if !errors.Is(err, errors.ErrUnsupported) {
		if err != nil {
			_ = conn.Close() // the first error says more
		}
		return err
	}
	switch conn.(type) {
	case *net.TCPConn, *net.UnixConn:
	default:
		c.isRelayed, c.needExtras().relayed = true, conn
		if conn, err = relay(conn); err != nil {
			return err
		}
	}
	adopted := make(chan error, 1)
	config := transport.DialConfig{Options: s.config.Transport, Input: early, Budget: s.budget}
	if err := transport.Adopt(s.loops.Next(), conn, &adoption{c: c, opened: opened}, config, func(_ *transport.Conn, err error) { adopted <- err }); err != nil {
		return err
	}
	return <-adopted
}

// An adoption is an adopted connection's handler for just its OnOpen.
type adoption struct {
	transport.BaseHandler
	c      *Conn
	opened func(*transport.Conn)
}

func (a *adoption) OnOpen(raw *transport.Conn) {
	opened := a.opened
	a.opened = nil // the connection keeps its first handler, and need not keep the response
	raw.SetHandler((*wire)(a.c))
	opened(raw)
}
