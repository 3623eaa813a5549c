package portable

import (
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/sys"
)

// A linuxBatcher shares the calls of the other backends, and with them the address that
// each datagram was sent to, which package net does not tell.
type linuxBatcher struct {
	reader *sys.DatagramReader
	writer *sys.DatagramWriter
}

func newNativeBatcher(s *packetSocket) (batcher, error) {
	if _, plain := s.conn.(*net.UDPConn); !plain {
		return nil, nil
	}
	b := new(linuxBatcher)
	raw, _ := rawOf(s.conn)
	return b, control(raw, func(fd uintptr) error {
		family, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_DOMAIN)
		if err == nil {
			err = unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_PKTINFO, 1)
		}
		if err == nil && family == unix.AF_INET6 {
			err = unix.SetsockoptInt(int(fd), unix.SOL_IPV6, unix.IPV6_RECVPKTINFO, 1)
		}
		if err != nil {
			return os.NewSyscallError("setsockopt PKTINFO", err)
		}
		b.writer = sys.NewDatagramWriter(int32(fd), family == unix.AF_INET6, s.peer.IsValid())
		b.reader, err = sys.NewDatagramReader(int32(fd), s.local.Addr())
		return err
	})
}

func (b *linuxBatcher) Receive() ([]backend.Datagram, syscall.Errno) {
	return b.reader.Receive()
}

func (b *linuxBatcher) Send(datagrams []backend.Datagram) (int, syscall.Errno) {
	return b.writer.Send(datagrams)
}

func (b *linuxBatcher) Recycle() { b.reader.Free() }
