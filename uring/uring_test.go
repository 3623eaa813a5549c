package uring_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fairloop/fairloop/uring"
)

func TestABadSizeIsNamed(t *testing.T) {
	for want, config := range map[string]uring.Config{
		"Config.Entries is 3,": {Entries: 3}, "Config.Entries is -2,": {Entries: -2}, "Config.Buffers is 8192,": {Buffers: 8192},
	} {
		_, err := config.New()
		assert.ErrorContains(t, err, want)
	}
}
