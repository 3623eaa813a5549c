package conformance

func schedulerRules() []rule { return nil }
