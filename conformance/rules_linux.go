package conformance

import (
	"slices"
)

func schedulerRules() []rule {
	return slices.Concat(backendRules, roundRules, ratioRules, orderRules, timerRules, wheelRules,
		wakeupRules, rebuildRules, boundRules, shutdownRules, differentialRules)
}
