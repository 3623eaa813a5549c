package conformance

import (
	"bytes"
	"context"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"
)

const (
	usec = time.Microsecond
	msec = time.Millisecond
	kib  = 1 << 10
	mib  = 1 << 20
)

// effort picks the size of a job by -short.
func effort(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

func seededBytes(count int) []byte {
	data := make([]byte, count)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return data
}

// payloadPeriod is prime, so that a lost or repeated buffer shows.
const payloadPeriod = 65521

var payloadBytes = sync.OnceValue(func() []byte {
	return bytes.Repeat(seededBytes(payloadPeriod), hugePayload()/payloadPeriod+2)
})

// hugePayload is more than the kernel holds for a TCP peer that does not read.
func hugePayload() int { return effort(32*mib, 8*mib) }

// payload returns the start of one fixed stream, which nobody may change.
func payload(size int) []byte { return payloadBytes()[:size:size] }

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func raceBuild() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
