//go:build !linux

package portable

func newNativeBatcher(*packetSocket) (batcher, error) { return nil, nil }
