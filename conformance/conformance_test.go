package conformance

import (
	"errors"
	"flag"
	"strings"
	"testing"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
)

// inMemory is the backend of package fairtest.
const inMemory = "memory"

// selected is the one backend to test, or empty for all.
var selected string

func init() {
	flag.Func("backend", "test only this backend: uring, epoll, portable or memory", selectBackend)
	flag.DurationVar(&looptest.Patience, "patience", looptest.Patience, "how long to wait for something that must happen")
}

func selectBackend(name string) error {
	var kind backend.Kind
	switch {
	case strings.EqualFold(strings.TrimSpace(name), inMemory):
		selected = inMemory
	case kind.UnmarshalText([]byte(name)) != nil:
		return errors.New("use uring, epoll, portable or memory")
	case kind != backend.Auto:
		selected = kind.String()
	}
	return nil
}

func isSelected(name string) bool { return selected == "" || selected == name }

// eachSelected runs body on the backends of this system that -backend allows.
func eachSelected(t *testing.T, body func(t *testing.T, kind backend.Kind)) {
	for _, kind := range []backend.Kind{backend.Uring, backend.Epoll, backend.Portable} {
		if selected == kind.String() || selected == "" && kind != backend.Portable {
			t.Run(kind.String(), func(t *testing.T) {
				looptest.Require(t, kind)
				body(t, kind)
			})
		}
	}
}

func TestConformance(t *testing.T) {
	eachSelected(t, func(t *testing.T, kind backend.Kind) { Run(t, looptest.Factory(kind)) })
	if selected == inMemory {
		t.Run(inMemory, func(t *testing.T) { Run(t, rig.UseMemory(t)) })
	}
}
