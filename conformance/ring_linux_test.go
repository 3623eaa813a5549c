package conformance

import (
	"testing"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/connrules"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/uring"
)

// A ring this small overflows its completion queue and runs out of buffers.
func TestConnectionsOnATinyRing(t *testing.T) {
	if !isSelected("uring") {
		t.Skip("it needs io_uring")
	}
	looptest.Require(t, backend.Uring)
	connrules.RunCrowded(t, uring.Config{Entries: 8, Buffers: 4}.New)
}
