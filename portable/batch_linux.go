package portable

import (
	"net"

	"github.com/fairloop/fairloop/internal/sys"
)

// newNativeBatcher returns nil unless the socket is the system's own. It then shares the
// calls of the other backends, and with them the address that each datagram was sent to,
// which package net does not tell.
func newNativeBatcher(s *packetSocket) (native batcher, err error) {
	if _, plain := s.conn.(*net.UDPConn); !plain {
		return nil, nil
	}
	raw, _ := rawOf(s.conn)
	err = sys.Control(raw, func(fd uintptr) error {
		native, err = sys.NewDatagrams(int32(fd), s.local.Addr(), s.peer.IsValid())
		return err
	})
	return native, err
}
