package sys

import (
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// Datagrams moves batches of datagrams through a UDP socket, with Receive, Recycle and Send.
type Datagrams struct {
	datagramReader
	datagramWriter
}

// NewDatagrams prepares a UDP socket that is bound to the given address.
func NewDatagrams(fd int32, bound netip.Addr, connected bool) (*Datagrams, error) {
	ipv6 := socketOption[int32](fd, unix.SO_DOMAIN) == unix.AF_INET6
	if !hasOneAddress(bound) {
		errno := setOption(fd, unix.SOL_IP, unix.IP_PKTINFO, 1)
		if errno == 0 && ipv6 {
			errno = setOption(fd, unix.SOL_IPV6, unix.IPV6_RECVPKTINFO, 1)
		}
		if errno != 0 {
			return nil, os.NewSyscallError("setsockopt PKTINFO", errno)
		}
	}
	// A kernel that does not know this option would send a run as one datagram.
	_, err := unix.GetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_SEGMENT)
	return &Datagrams{
		datagramReader{fd: fd, bound: bound},
		datagramWriter{fd: fd, ipv6: ipv6, connected: connected, canSegment: err == nil},
	}, nil
}

// hasOneAddress reports whether whatever reaches a socket was sent to it alone, at the
// address that it is bound to. It then need not ask the kernel for each datagram.
func hasOneAddress(bound netip.Addr) bool {
	mayBeBroadcast := bound.Is4() && bound.As4()[3]&3 == 3 // the smallest subnet with one has two host bits
	return !bound.IsUnspecified() && !bound.IsMulticast() && !mayBeBroadcast
}
