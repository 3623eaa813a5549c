package conformance

import (
	"slices"
	"testing"

	"github.com/fairloop/fairloop/backend"
)

// A connRule is a rule of the transport, checked in a scene of its own.
type connRule struct {
	name  string
	check func(*scene)
}

func allRules() []rule {
	rules := slices.Concat(backendRules, roundRules, ratioRules, orderRules, timerRules, wheelRules,
		wakeupRules, rebuildRules, boundRules, shutdownRules, differentialRules)
	for _, r := range slices.Concat(connLifecycleRules, connInputRules, connWriteRules, connCloseRules,
		connPressureRules, connTimeoutRules, connShutdownRules, connAddressRules, connListenRules,
		connDialRules, connPacketRules, connLoadRules, connFaultRules, connModelRules) {
		rules = append(rules, rule{r.name, func(t *testing.T, factory backend.Factory) { r.check(newScene(t, factory)) }})
	}
	return rules
}
