package connrules

import (
	"slices"
	"strings"
	"testing"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// A rule is checked in a scene of its own.
type rule struct {
	name  string
	check func(*scene)
}

// Run checks every rule of this package on the backends that factory makes.
func Run(t *testing.T, factory backend.Factory) {
	runRules(t, factory, slices.Concat(switchRules, startTLSRules, prefaceRules, idleSizeRules, groupRules, heartbeatRules, handoverRules, forwardRules))
	runRules(t, factory, slices.Concat(linuxRules(), udpServiceRules, offloadRules))
	runRules(t, factory, slices.Concat(lifecycleRules, inputRules, writeRules, replyRules, closeRules,
		pressureRules, timeoutRules, shutdownRules, addressRules, listenRules,
		dialRules, packetRules, loadRules, faultRules, modelRules,
		honestPeerRules, lingerRules, outliveRules, memoryRules, handshakeRules,
		lookRules, drainRules, fairnessRules, asNetRules, mixedRules, gonePeerRules, budgetRules))
}

// RunCrowded checks only the rules that keep many operations under way at once,
// for a backend that is configured to run short of room.
func RunCrowded(t *testing.T, factory backend.Factory) {
	runRules(t, factory, []rule{
		{"ManyConnections", (*scene).manyConnections},
		{"TogglingPauseUnderLoad", overBoth((*scene).togglePause)},
		{"PingAmongFloods", (*scene).pingAmongFloods},
	})
}

func runRules(t *testing.T, factory backend.Factory, rules []rule) {
	for _, r := range rules {
		rig.Check(t, r.name, func(t *testing.T) {
			if strings.HasPrefix(r.name, "UDP/") {
				rig.UDP.Need(t)
			}
			r.check(newScene(t, factory))
		})
	}
}
