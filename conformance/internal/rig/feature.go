package rig

import (
	"runtime"
	"slices"
	"testing"

	"github.com/fairloop/fairloop/internal/looptest"
)

// A Feature is something that a rule needs, and that some networks lack.
type Feature struct {
	name    string
	Present func() bool
}

// Need skips the rest of a rule where the feature is missing.
func (f Feature) Need(t testing.TB) {
	t.Helper()
	if !f.Present() {
		t.Skip("this network has no", f.name)
	}
}

func onHost(systems ...string) func() bool {
	return func() bool { return memory == nil && slices.Contains(systems, runtime.GOOS) }
}

func notOn(system string) func() bool {
	return func() bool { return memory != nil || runtime.GOOS != system }
}

// The features. The table in docs/backends.md tells users of the same gaps.
var (
	Descriptors = Feature{"descriptors", func() bool { return memory == nil }}
	LinuxKernel = Feature{"Linux kernel beneath it", onHost("linux")}
	// Wine has none, and the suite has not been run on those of Windows.
	UnixSockets   = Feature{"Unix sockets that behave as on Unix", notOn("windows")}
	SocketFiles   = Feature{"socket files", func() bool { return memory == nil && runtime.GOOS != "windows" }}
	SocketCopies  = Feature{"way to copy a socket", SocketFiles.Present}
	UDP           = Feature{"UDP in package net", func() bool { return memory != nil || looptest.HasUDP() }}
	Resets        = Feature{"resets in package net", func() bool { return memory != nil || looptest.HasResets() }}
	ReusePort     = Feature{"ReusePort", notOn("windows")}
	FairReusePort = Feature{"fair way to share a port", func() bool { return memory != nil || runtime.GOOS == "linux" }}
	Refusals      = Feature{"reports of closed UDP ports", notOn("windows")}
	// Wine 8, which also lacks resets, can end a waiting write of package net with no bytes at the peer's FIN.
	WritesOutlastFIN = Feature{"writes that outlast the peer's FIN", Resets.Present}
	SendQueue        = Feature{"way to tell what a peer has yet to take", notOn("windows")}
	DatagramSources  = Feature{"way to tell where a datagram was sent", LinuxKernel.Present}
	// macOS has only 127.0.0.1, unless it is given aliases.
	LoopbackRange = Feature{"127.0.0.2", func() bool {
		probe, err := Listen("tcp", "127.0.0.2:0")
		return err == nil && probe.Close() == nil
	}}
)
