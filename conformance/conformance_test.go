package conformance

import (
	"flag"
	"testing"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
)

var selected backend.Kind

func init() {
	flag.TextVar(&selected, "backend", backend.Auto, "test only this backend, uring or epoll, instead of both")
	flag.DurationVar(&looptest.Patience, "patience", looptest.Patience, "how long to wait for something that must happen")
}

// eachSelected runs body on the backends that -backend allows.
func eachSelected(t *testing.T, body func(t *testing.T, kind backend.Kind)) {
	for _, kind := range []backend.Kind{backend.Uring, backend.Epoll} {
		if selected == backend.Auto || selected == kind {
			t.Run(kind.String(), func(t *testing.T) {
				looptest.Require(t, kind)
				body(t, kind)
			})
		}
	}
}

func TestConformance(t *testing.T) {
	eachSelected(t, func(t *testing.T, kind backend.Kind) { Run(t, looptest.Factory(kind)) })
}
