// Package proxyproto speaks the PROXY protocol, versions 1 and 2, by which a load balancer
// tells a server who its client is.
//
// [Trust] returns the Preface for a transport.Config or a netconn.Config, and [Format] the
// one for a transport.DialConfig.
package proxyproto

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	wire "github.com/pires/go-proxyproto"

	"github.com/fairloop/fairloop/transport"
)

// The cause of a refused connection wraps one of these.
var (
	// ErrMissing means that a trusted source began with something other than a header.
	ErrMissing = errors.New("proxyproto: the connection does not begin with a PROXY header")
	// ErrMalformed means that a header breaks the protocol's rules.
	ErrMalformed = errors.New("proxyproto: malformed header")
	// ErrTooLarge means that a header is over 107 bytes in version 1, or has more than 4 KiB of
	// addresses and TLVs in version 2.
	ErrTooLarge = errors.New("proxyproto: the header is too large")
)

// A TLV is an extra field of a version 2 header, such as the host name that the client asked
// for. Package tlvparse of github.com/pires/go-proxyproto reads those of HAProxy and the clouds.
type TLV = wire.TLV

// A Receiver is a transport.Preface that requires a header from the sources that it trusts,
// and gives their connections the addresses in it. Others are served as they are, and a header
// of theirs is ordinary input.
type Receiver struct {
	// KeepTLVs has each connection keep its header's TLVs, for [TLVs]. Set it before listening.
	KeepTLVs bool

	networks []netip.Prefix
	unix     bool
}

// Expects reports whether peer is trusted. It is goroutine-safe.
func (r *Receiver) Expects(peer net.Addr) bool {
	tcp, isTCP := peer.(*net.TCPAddr)
	if !isTCP {
		return r.unix
	}
	ip := tcp.AddrPort().Addr().Unmap().WithZone("")
	return slices.ContainsFunc(r.networks, func(network netip.Prefix) bool { return network.Contains(ip) })
}

var keptTLVs transport.Key[[]TLV]

// Read implements transport.Preface. It is not goroutine-safe: the server calls it on c's loop.
func (r *Receiver) Read(c *transport.Conn, data []byte) (transport.Header, error) {
	header, tlvs, err := parse(data)
	if r.KeepTLVs && len(tlvs) > 0 {
		keptTLVs.Set(c, tlvs)
	}
	return header, err
}

// TLVs returns those of c's header, without padding and checksum, if its [Receiver] keeps
// them. They must not be changed. It is goroutine-safe and never waits.
func TLVs(c *transport.Conn) []TLV { return keptTLVs.Get(c) }

// Format returns a header of version 1 or 2 for a client at source that has reached destination.
// If both are nil it says that the connection is the sender's own, as for a health check. So does
// version 1 for Unix addresses, which it cannot carry. It is goroutine-safe.
func Format(version int, source, destination net.Addr, tlvs ...TLV) ([]byte, error) {
	if version != 1 && version != 2 {
		return nil, fmt.Errorf("proxyproto: there is no version %d: use 1 or 2", version)
	}
	if version == 1 && len(tlvs) > 0 {
		return nil, errors.New("proxyproto: TLVs need version 2")
	}
	header := wire.HeaderProxyFromAddrs(byte(version), source, destination)
	if !header.TransportProtocol.IsStream() && (source != nil || destination != nil) {
		return nil, fmt.Errorf("proxyproto: %v and %v are not two TCP or two Unix addresses", source, destination)
	}
	if err := header.SetTLVs(tlvs); err != nil {
		return nil, err
	}
	return header.Format()
}
