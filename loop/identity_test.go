package loop

import (
	"testing"

	"github.com/petermattis/goid"
	"github.com/stretchr/testify/assert"
)

func TestAWrongIdentityIsRefused(t *testing.T) {
	assert.NoError(t, checkIdentity(goid.Get))
	assert.ErrorContains(t, checkIdentity(func() int64 { return goid.Get() + 1 }), "go get github.com/petermattis/goid@latest")
}
