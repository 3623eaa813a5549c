//go:build !linux

package conformance

func allRules() []rule { return nil }
