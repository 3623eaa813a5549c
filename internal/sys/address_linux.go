package sys

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A rawAddress holds a sockaddr_in6, or a sockaddr_in at its start.
type rawAddress unix.RawSockaddrInet6

func (r *rawAddress) port() []byte { return (*[2]byte)(unsafe.Pointer(&r.Port))[:] }

func (r *rawAddress) inet4() *unix.RawSockaddrInet4 {
	return (*unix.RawSockaddrInet4)(unsafe.Pointer(r))
}

// set encodes an address for a socket of the given family, and returns its size.
func (r *rawAddress) set(to netip.AddrPort, ipv6 bool) uint32 {
	*r = rawAddress{}
	binary.BigEndian.PutUint16(r.port(), to.Port())
	if ip := to.Addr().Unmap(); !ipv6 && ip.Is4() {
		r.Family, r.inet4().Addr = unix.AF_INET, ip.As4()
		return unix.SizeofSockaddrInet4
	}
	r.Family, r.Addr = unix.AF_INET6, to.Addr().As16()
	if zone := to.Addr().Zone(); zone != "" {
		r.Scope_id = zoneIndex(zone)
	}
	return unix.SizeofSockaddrInet6
}

// get decodes the address. An IPv4 peer of a dual-stack socket reads as IPv4.
func (r *rawAddress) get() netip.AddrPort {
	var ip netip.Addr
	switch r.Family {
	case unix.AF_INET:
		ip = netip.AddrFrom4(r.inet4().Addr)
	case unix.AF_INET6:
		ip = zoned(r.Addr, r.Scope_id)
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(r.port()))
}

func zoned(address [16]byte, zone uint32) netip.Addr {
	ip := netip.AddrFrom16(address).Unmap()
	if zone != 0 {
		return ip.WithZone(zoneName(zone))
	}
	return ip
}

// zones maps interface indexes to names and back, since each look-up asks the
// kernel for every interface.
var zones sync.Map

func zoneName(index uint32) string {
	if name, found := zones.Load(index); found {
		return name.(string)
	}
	link, err := net.InterfaceByIndex(int(index))
	if err != nil {
		return strconv.FormatUint(uint64(index), 10)
	}
	zones.Store(index, link.Name)
	zones.Store(link.Name, index)
	return link.Name
}

func zoneIndex(name string) uint32 {
	if index, found := zones.Load(name); found {
		return index.(uint32)
	}
	link, err := net.InterfaceByName(name)
	if err != nil {
		index, _ := strconv.ParseUint(name, 10, 32) // the kernel refuses a zero zone where it needs one
		return uint32(index)
	}
	zones.Store(name, uint32(link.Index))
	return uint32(link.Index)
}

func socketName(call uintptr, fd int32) netip.AddrPort {
	var raw rawAddress
	size := uint32(unsafe.Sizeof(raw))
	_, _, _ = unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(&size)))
	return raw.get()
}

// LocalAddress returns an IP socket's own address.
func LocalAddress(fd int32) netip.AddrPort { return socketName(unix.SYS_GETSOCKNAME, fd) }

// PeerAddress returns an IP socket's peer, or zero if that has already reset it.
func PeerAddress(fd int32) netip.AddrPort { return socketName(unix.SYS_GETPEERNAME, fd) }

// PeerPath returns the name of a Unix socket's peer, or "" if it has none.
func PeerPath(fd int32) string {
	peer, _ := unix.Getpeername(int(fd))
	if named, ok := peer.(*unix.SockaddrUnix); ok && named.Name != "@" {
		return named.Name
	}
	return ""
}
