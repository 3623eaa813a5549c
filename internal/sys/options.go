package sys

import "net/netip"

// A Datagram is a payload and its source or destination.
type Datagram struct {
	Data []byte
	Peer netip.AddrPort
}
