//go:build !linux

package connrules

import "net/netip"

func linuxRules() []rule { return nil }

func mappings() int64 { return 0 }

func (s *scene) fullBacklog(netip.AddrPort) netip.AddrPort {
	s.Skip("only Linux can make a port on loopback ignore its clients")
	return netip.AddrPort{}
}
