package sys

import (
	"net/netip"
	"time"
)

// Options are socket options. A zero size or duration leaves the kernel's own.
type Options struct {
	NoDelay, ReusePort        bool
	KeepAlive, UserTimeout    time.Duration
	ReceiveBuffer, SendBuffer int
}

// A Datagram is a payload and its source or destination.
type Datagram struct {
	Data []byte
	Peer netip.AddrPort
}
