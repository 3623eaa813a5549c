package conformance

import (
	"errors"
	"flag"
	"slices"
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
	case slices.Contains(looptest.Kinds(), kind):
		selected = kind.String()
	case kind != backend.Auto:
		return errors.New("it needs Linux")
	}
	return nil
}

func isSelected(name string) bool { return selected == "" || selected == name }

// eachSelected runs body on the backends of this system that -backend allows.
func eachSelected(t *testing.T, body func(t *testing.T, kind backend.Kind)) {
	for _, kind := range looptest.Kinds() {
		if isSelected(kind.String()) {
			t.Run(kind.String(), func(t *testing.T) {
				looptest.Require(t, kind)
				body(t, kind)
			})
		}
	}
}

func TestConformance(t *testing.T) {
	eachSelected(t, func(t *testing.T, kind backend.Kind) { Run(t, looptest.Factory(kind)) })
	if isSelected(inMemory) {
		t.Run(inMemory, func(t *testing.T) { Run(t, rig.UseMemory(t)) })
	}
}
