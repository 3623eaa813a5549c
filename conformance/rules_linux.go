package conformance

import (
	"slices"
	"testing"
)

func schedulerRules() []rule {
	return slices.Concat(backendRules, roundRules, ratioRules, orderRules, timerRules,
		wakeupRules, boundRules, shutdownRules, differentialRules)
}

// effort picks the size of a job by -short.
func effort(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}
