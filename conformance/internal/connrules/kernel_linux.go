package connrules

import (
	"net"
	"net/netip"
	"slices"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/sys"
)

// linuxRules need Linux itself, and so its own sockets. Each list says why.
func linuxRules() []rule {
	if !rig.LinuxKernel.Present() {
		return nil
	}
	return slices.Concat(systemCallRules, spliceRules, watchRules, socketOptionRules, linuxAsNetRules, []rule{
		// These need a network namespace, and the names and units of Linux's socket options and limits.
		{"Server/Addresses/Zoned", (*scene).zonedAddresses},
		{"Server/SocketOptions", (*scene).socketOptions},
		{"Server/DescriptorLimit", (*scene).descriptorLimit},
		{"Server/OnlyStreamsAreAdopted", (*scene).onlyStreams},
		// This one stops reads as only Linux does.
		{"Connections/Input/PastDescriptorsAndUrgentBytes", overBoth((*scene).pastBoundaries)},
		// These need the loopback interface to carry multicast, and the options that refuse segmentation.
		{"UDP/BroadcastAndMulticastComeOnce", (*scene).datagramsToMany},
		{"UDP/Bursts/WhereSegmentationIsRefused", (*scene).burstsWithoutSegmentation},
		{"UDP/Bursts/ReachACopyOfTheSocketSingly", (*scene).burstsReachACopy},
		{"UDP/Bursts/BacklogGoesInTurns", (*scene).datagramBacklog},
	})
}

func mappings() int64 { return sys.Mappings() }

// sayUrgently takes the last byte of text out of the stream, unless that has SO_OOBINLINE.
func (p *farEnd) sayUrgently(text string) {
	p.s.Helper()
	p.s.control(p.halfCloser, func(fd int) error { return unix.Send(fd, []byte(text), unix.MSG_OOB) })
}

// closedPort binds an address without listening, so that nothing else can.
func (s *scene) closedPort(at netip.AddrPort) (fd int, bound netip.AddrPort) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(s, err)
	s.Cleanup(func() { sys.Close(int32(fd)) })
	require.NoError(s, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, min(int(at.Port()), 1)))
	require.NoError(s, unix.Bind(fd, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}))
	return fd, sys.LocalAddress(int32(fd))
}

// fullBacklog listens with a full backlog, so the kernel ignores attempts to connect.
func (s *scene) fullBacklog(at netip.AddrPort) netip.AddrPort {
	fd, bound := s.closedPort(at)
	require.NoError(s, unix.Listen(fd, 0))
	s.connect(net.TCPAddrFromAddrPort(bound))
	s.until("the backlog is full", func() bool {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0) // a failure reads as not yet
		return n == 1
	})
	return bound
}
