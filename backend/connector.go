package backend

import "net/netip"

// A Connector is a [Network] that can connect without waiting. That spares a dial its goroutine
// where there is no name to resolve and no address to fall back to. Its methods are
// goroutine-safe.
type Connector interface {
	// Connect begins to connect to an address without a zone. A [Writable] on the socket
	// completes once that has succeeded or failed.
	Connect(to netip.AddrPort, options Options) (fd int32, err error)
	// Connected then returns the outcome. The socket stays open after a failure too.
	Connected(fd int32, to netip.AddrPort) (Stream, error)
}
