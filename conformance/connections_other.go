//go:build !linux

package conformance

func connectionRules() []rule { return nil }
