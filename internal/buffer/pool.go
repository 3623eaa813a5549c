// Package buffer holds a connection's bytes in pooled memory, which it gives back
// as soon as they are gone, so that an idle connection holds none.
package buffer

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// Pooled sizes are the powers of two between these.
const (
	minShift = 9
	maxShift = 22
)

var pools [maxShift - minShift + 1]sync.Pool

var tally atomic.Pointer[atomic.Int64]

// Tally adds one to n for each block taken, and subtracts one for each given back,
// until stop is called. It lets a test find leaks, and is goroutine-safe.
func Tally(n *atomic.Int64) (stop func()) {
	tally.Store(n)
	return func() { tally.Store(nil) }
}

func count(change int64) {
	if n := tally.Load(); n != nil {
		n.Add(change)
	}
}

// A Block is pooled memory. Its length is the part in use.
type Block struct {
	Bytes []byte
	start int // of an Input, which is then a single word
}

// Get returns an empty block with room for at least size bytes.
func Get(size int) *Block {
	count(1)
	shift := bits.Len(uint(max(size, 1<<minShift) - 1))
	if shift <= maxShift {
		if b, ok := pools[shift-minShift].Get().(*Block); ok {
			return b
		}
	}
	return &Block{Bytes: make([]byte, 0, 1<<shift)}
}

// Release gives the block back. It is not goroutine-safe.
func (b *Block) Release() {
	count(-1)
	if shift := bits.Len(uint(cap(b.Bytes) - 1)); shift <= maxShift {
		b.Bytes, b.start = b.Bytes[:0], 0
		pools[shift-minShift].Put(b)
	}
}
