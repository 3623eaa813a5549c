//go:build unix || windows

package portable

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
)

func setMembership(fd uintptr, group netip.Addr, link *net.Interface, member bool) (err error) {
	option4, option6 := syscall.IP_DROP_MEMBERSHIP, syscall.IPV6_LEAVE_GROUP
	if member {
		option4, option6 = syscall.IP_ADD_MEMBERSHIP, syscall.IPV6_JOIN_GROUP
	}
	if group.Is4() {
		request := syscall.IPMreq{Multiaddr: group.As4()}
		if request.Interface, err = ipv4Of(link); err != nil {
			return err
		}
		return os.NewSyscallError("setsockopt", syscall.SetsockoptIPMreq(descriptor(fd), syscall.IPPROTO_IP, option4, &request))
	}
	request := syscall.IPv6Mreq{Multiaddr: group.As16()}
	if link != nil {
		request.Interface = uint32(link.Index)
	}
	return os.NewSyscallError("setsockopt", syscall.SetsockoptIPv6Mreq(descriptor(fd), syscall.IPPROTO_IPV6, option6, &request))
}

// ipv4Of returns the address that names an interface on every system, or zero for nil.
func ipv4Of(link *net.Interface) (ip [4]byte, err error) {
	if link == nil {
		return ip, nil
	}
	addrs, err := link.Addrs()
	if err != nil {
		return ip, err
	}
	for _, addr := range addrs {
		if subnet, ok := addr.(*net.IPNet); ok && subnet.IP.To4() != nil {
			return [4]byte(subnet.IP.To4()), nil
		}
	}
	return ip, fmt.Errorf("interface %q has no IPv4 address: %w", link.Name, syscall.ENODEV)
}
