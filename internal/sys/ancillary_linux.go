package sys

import (
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
)

// This file reads and writes the control messages that travel beside a datagram. Values
// are copied in and out, so the bytes need no alignment.

// bytesOf views a value as its bytes. T holds no pointers, so any bytes are a valid T.
func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func decode[T any](data []byte) (value T, whole bool) {
	whole = copy(bytesOf(&value), data) == int(unsafe.Sizeof(value))
	return value, whole
}

// appendControl adds a message to control, which has the room.
func appendControl[T any](control []byte, level, kind int32, value T) []byte {
	size := int(unsafe.Sizeof(value))
	header := unix.Cmsghdr{Level: level, Type: kind}
	header.SetLen(unix.CmsgLen(size))
	end := len(control) + unix.CmsgSpace(size)
	return append(append(control, bytesOf(&header)...), bytesOf(&value)...)[:end]
}

func appendSource(fd int32, control []byte, source netip.Addr) []byte {
	if source.Is4() {
		return appendControl(control, unix.SOL_IP, unix.IP_PKTINFO, unix.Inet4Pktinfo{Spec_dst: source.As4()})
	}
	return appendControl(control, unix.SOL_IPV6, unix.IPV6_PKTINFO, unix.Inet6Pktinfo{Addr: source.As16(), Ifindex: zoneIndex(fd, source.Zone())})
}

// parseControl fills in where d was sent. If it is several datagrams joined, it returns
// their size.
func parseControl(fd int32, control []byte, d *backend.Datagram) (segment int) {
	for len(control) >= unix.SizeofCmsghdr {
		header, _ := decode[unix.Cmsghdr](control)
		if header.Len < unix.SizeofCmsghdr || uint64(header.Len) > uint64(len(control)) { //nolint:unconvert // Len has 32 bits on some machines
			break
		}
		data := control[unix.SizeofCmsghdr:header.Len]
		switch [2]int32{header.Level, header.Type} {
		case [2]int32{unix.SOL_UDP, unix.UDP_GRO}:
			size, _ := decode[int32](data)
			segment = int(size)
		case [2]int32{unix.SOL_IP, unix.IP_PKTINFO}:
			if info, whole := decode[unix.Inet4Pktinfo](data); whole {
				noteIPv4(d, info)
			}
		case [2]int32{unix.SOL_IPV6, unix.IPV6_PKTINFO}:
			if info, whole := decode[unix.Inet6Pktinfo](data); whole {
				noteIPv6(fd, d, info)
			}
		}
		control = control[min(unix.CmsgSpace(len(data)), len(control)):]
	}
	return segment
}

// noteIPv4 compares the address in the packet with the one that the kernel would reply
// from. They differ for a broadcast or multicast.
func noteIPv4(d *backend.Datagram, info unix.Inet4Pktinfo) {
	d.Destination, d.Source = netip.AddrFrom4(info.Addr), netip.AddrFrom4(info.Spec_dst)
	switch {
	case !d.Source.IsUnspecified():
		d.ToMany = d.Source != d.Destination
	case d.Destination.IsMulticast() || info.Addr == [4]byte{255, 255, 255, 255}:
		d.ToMany, d.Source = true, netip.Addr{}
	default: // it was queued before the option was set
		d.Source = d.Destination
	}
}

func noteIPv6(fd int32, d *backend.Datagram, info unix.Inet6Pktinfo) {
	to := netip.AddrFrom16(info.Addr)
	if to.Is4In6() {
		return // the IPv4 message says more
	}
	if to.IsLinkLocalUnicast() || to.IsLinkLocalMulticast() {
		to = zoned(fd, info.Addr, info.Ifindex)
	}
	if d.Destination, d.ToMany = to, to.IsMulticast(); !d.ToMany {
		d.Source = to
	}
}
