package rig

import (
	"bytes"
	"context"
	"math/rand/v2"
	"sync"
	"testing"
)

const mib = 1 << 20

// Effort picks the size of a job by -short.
func Effort(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

// SeededBytes returns the same random bytes in every run.
func SeededBytes(count int) []byte {
	data := make([]byte, count)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return data
}

// payloadPeriod is prime, so that a lost or repeated buffer shows.
const payloadPeriod = 65521

var payloadBytes = sync.OnceValue(func() []byte {
	return bytes.Repeat(SeededBytes(payloadPeriod), HugePayload()/payloadPeriod+2)
})

// HugePayload is more than the kernel holds for a TCP peer that does not read.
func HugePayload() int { return Effort(32*mib, 8*mib) }

// Payload returns the start of one fixed stream, which nobody may change.
func Payload(size int) []byte { return payloadBytes()[:size:size] }

// EndedContext returns a context that is already cancelled.
func EndedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
