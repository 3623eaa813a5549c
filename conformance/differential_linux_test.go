package conformance

import (
	"testing"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/looprules"
	"github.com/fairloop/fairloop/epoll"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/portable"
	"github.com/fairloop/fairloop/uring"
)

func TestBackendsAndModelRunTheSameRounds(t *testing.T) {
	if selected != "" {
		t.Skip("it needs every backend")
	}
	looptest.Require(t, backend.Uring)
	looprules.CompareRounds(t, uring.New, epoll.New, portable.New)
}
