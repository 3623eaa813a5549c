package transport

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestHandshakesBeginOneForEachProcessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := newPlaces(1024), time.Now()
		for range runtime.GOMAXPROCS(0) - 1 {
			defer p.take(t.Context(), func(bool) {})()
		}
		p.take(t.Context(), func(bool) {})()
		defer p.take(t.Context(), func(bool) {})()
		assert.Zero(t, time.Since(start), "one that has left makes room at once")
		defer p.take(t.Context(), func(bool) {})()
		assert.Equal(t, processorLease, time.Since(start), "those that stay are taken to be waiting")
	})
}
