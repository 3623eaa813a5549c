//go:build !linux

package conformance

func schedulerRules() []rule { return nil }
