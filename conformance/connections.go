package conformance

func connectionRules() []rule { return nil }
