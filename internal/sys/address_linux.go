package sys

import (
	"encoding/binary"
	"net/netip"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A rawAddress holds a sockaddr_in6, or a sockaddr_in at its start. It can be viewed as
// either, since that is smaller, has the same alignment, and neither holds a pointer.
type rawAddress unix.RawSockaddrInet6

func (r *rawAddress) port() []byte { return (*[2]byte)(unsafe.Pointer(&r.Port))[:] }

func (r *rawAddress) inet4() *unix.RawSockaddrInet4 {
	return (*unix.RawSockaddrInet4)(unsafe.Pointer(r))
}

// set encodes an address for a socket of the given family, and returns its size.
func (r *rawAddress) set(fd int32, to netip.AddrPort, ipv6 bool) uint32 {
	*r = rawAddress{}
	binary.BigEndian.PutUint16(r.port(), to.Port())
	if ip := to.Addr().Unmap(); !ipv6 && ip.Is4() {
		r.Family, r.inet4().Addr = unix.AF_INET, ip.As4()
		return unix.SizeofSockaddrInet4
	}
	r.Family, r.Addr, r.Scope_id = unix.AF_INET6, to.Addr().As16(), zoneIndex(fd, to.Addr().Zone())
	return unix.SizeofSockaddrInet6
}

// get decodes the address. An IPv4 peer of a dual-stack socket reads as IPv4.
func (r *rawAddress) get(fd int32) netip.AddrPort {
	var ip netip.Addr
	switch r.Family {
	case unix.AF_INET:
		ip = netip.AddrFrom4(r.inet4().Addr)
	case unix.AF_INET6:
		ip = zoned(fd, r.Addr, r.Scope_id)
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(r.port()))
}

// zoned names a zone as package net does. The kernel is asked each time, through the
// socket, since interfaces come and go and each network namespace has its own.
func zoned(fd int32, address [16]byte, zone uint32) netip.Addr {
	ip := netip.AddrFrom16(address).Unmap()
	if zone == 0 {
		return ip
	}
	var request unix.Ifreq
	request.SetUint32(zone)
	if unix.IoctlIfreq(int(fd), unix.SIOCGIFNAME, &request) != nil {
		return ip.WithZone(strconv.FormatUint(uint64(zone), 10))
	}
	return ip.WithZone(request.Name())
}

// zoneIndex returns zero for an unknown zone, which the kernel refuses where it needs one.
func zoneIndex(fd int32, zone string) uint32 {
	if zone == "" {
		return 0
	}
	if index, err := strconv.ParseUint(zone, 10, 32); err == nil {
		return uint32(index)
	}
	request, err := unix.NewIfreq(zone)
	if err != nil || unix.IoctlIfreq(int(fd), unix.SIOCGIFINDEX, request) != nil {
		return 0
	}
	return request.Uint32()
}

func socketName(call uintptr, fd int32) netip.AddrPort {
	var raw rawAddress
	size := uint32(unsafe.Sizeof(raw))
	_, _, _ = unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(&size)))
	return raw.get(fd)
}

// LocalAddress returns an IP socket's own address.
func LocalAddress(fd int32) netip.AddrPort { return socketName(unix.SYS_GETSOCKNAME, fd) }

// PeerAddress returns an IP socket's peer, or zero if it has none.
func PeerAddress(fd int32) netip.AddrPort { return socketName(unix.SYS_GETPEERNAME, fd) }

// FormerPeer is PeerAddress also for a stream that has been reset.
func FormerPeer(fd int32) netip.AddrPort {
	// The kernel refuses more room than the address needs.
	raw := socketOption[rawAddress](fd, unix.SO_PEERNAME)
	if raw.Family == unix.AF_UNSPEC {
		*raw.inet4() = socketOption[unix.RawSockaddrInet4](fd, unix.SO_PEERNAME)
	}
	return raw.get(fd)
}
