package proxyproto

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode"
)

// Trust returns a Receiver for load balancers at these sources. Each is a network such as
// "10.0.0.0/8", an IP address, or "unix" for every peer on a Unix socket. One string may list
// several, with commas or spaces between them. It is goroutine-safe.
func Trust(sources ...string) (*Receiver, error) {
	list := strings.FieldsFunc(strings.Join(sources, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(list) == 0 {
		return nil, errors.New("proxyproto: no source is listed: name the load balancers, as in 10.0.0.0/8")
	}
	r := &Receiver{}
	for _, source := range list {
		if strings.EqualFold(source, "unix") {
			r.unix = true
			continue
		}
		network, err := parseNetwork(source)
		if err != nil {
			return nil, fmt.Errorf("proxyproto: cannot trust %q: %w", source, err)
		}
		r.networks = append(r.networks, network)
	}
	return r, nil
}

var unbracket = strings.NewReplacer("[", "", "]", "")

func parseNetwork(source string) (netip.Prefix, error) {
	if _, err := netip.ParseAddrPort(source); err == nil {
		return netip.Prefix{}, errors.New("a source has no port")
	}
	address, length, hasLength := strings.Cut(source, "/")
	ip, err := netip.ParseAddr(unbracket.Replace(address))
	switch {
	case err != nil:
		return netip.Prefix{}, errors.New(`it is not an IP address, a network such as 10.0.0.0/8, or "unix"; host names are not looked up`)
	case ip.Zone() != "":
		return netip.Prefix{}, errors.New("a source has no zone")
	case ip.IsUnspecified() && !hasLength:
		return netip.Prefix{}, fmt.Errorf("no peer has that address; everyone is %v/0", ip)
	}
	network := netip.PrefixFrom(ip, ip.BitLen())
	if hasLength {
		if network, err = netip.ParsePrefix(ip.String() + "/" + length); err != nil {
			return network, fmt.Errorf("the length after the slash must be 0 to %d", ip.BitLen())
		}
	}
	const mappedBits = 96 // peers are matched in their IPv4 form
	if ip.Is4In6() && network.Bits() >= mappedBits {
		network = netip.PrefixFrom(ip.Unmap(), network.Bits()-mappedBits)
	}
	return network, nil
}
