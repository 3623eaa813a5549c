package buffer

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// eachSeed runs a property on fixed seeds, and checks that it gives every block back.
func eachSeed(t *testing.T, property func(t *testing.T, random *rand.Rand)) {
	for seed := range uint64(20) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			var blocks atomic.Int64
			defer Tally(&blocks)()
			property(t, rand.New(rand.NewPCG(seed, 0)))
			assert.Zero(t, blocks.Load(), "leaked blocks")
		})
	}
}

var noise = sync.OnceValue(func() []byte {
	data := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it cannot fail
	return data
})

// someBytes spreads its sizes over every order of magnitude up to 512 KiB.
func someBytes(random *rand.Rand) []byte {
	return noise()[random.IntN(1<<19):][:random.IntN(1<<random.IntN(20))]
}

// somePrefix is all of size one time in four.
func somePrefix(random *rand.Rand, size int) int { return min(random.IntN(size+size/3+1), size) }

func TestGetHasRoom(t *testing.T) {
	for _, size := range []int{0, 1, 512, 513, 1 << maxShift, 1<<maxShift + 1} {
		for range 2 {
			block := Get(size)
			assert.Empty(t, block.Bytes)
			assert.GreaterOrEqual(t, cap(block.Bytes), size)
			block.Bytes = append(block.Bytes, 1)
			block.Release()
		}
	}
}

func TestInputIsAQueueOfBytes(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		var (
			in   Input
			want []byte
		)
		for range 200 {
			if random.IntN(2) == 0 {
				p := someBytes(random)
				in.Append(p)
				want = append(want, p...)
			} else {
				n := somePrefix(random, len(want))
				in.Consume(n)
				want = want[n:]
				require.Equal(t, len(want) == 0, in.block == nil)
			}
			require.True(t, bytes.Equal(want, in.Bytes()))
			require.Equal(t, in.Len(), cap(in.Bytes()), "an append could overwrite the block")
			if in.block != nil {
				require.LessOrEqual(t, cap(in.block.Bytes), max(4*len(want)+3, 8<<minShift), "a remainder pins a large block")
			}
		}
		in.Consume(in.Len())
	})
}

func TestInputGrowsInFewMoves(t *testing.T) {
	var in Input
	moves := 0
	for range 1 << 16 {
		before := in.block
		if in.Append([]byte("sixteen bytes..\n")); in.block != before {
			moves++
		}
	}
	assert.Less(t, moves, 20)
}

func TestOutputIsAQueueOfBytes(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		var (
			out    *Output
			want   []byte
			ledger Ledger
		)
		add := func(p []byte) {
			if len(p) == 0 {
				return
			}
			if out == nil {
				out = NewOutput()
			}
			if want = append(want, p...); random.IntN(2) == 0 {
				out.Share(p, &ledger)
			} else {
				scratch := bytes.Clone(p)
				if cut := random.IntN(2*len(p) + 1); cut > len(p) {
					out.Copy(scratch)
				} else {
					out.CopyAll([][]byte{scratch[:cut], nil, scratch[cut:]}, len(p))
				}
				clear(scratch)
			}
		}
		for range 200 {
			if add(someBytes(random)); out != nil && random.IntN(3) == 0 {
				parts, _ := out.Gather()
				add(someBytes(random)) // as another goroutine may while the send is under way
				require.False(t, slices.ContainsFunc(parts, func(p []byte) bool { return len(p) == 0 }))
				gathered := bytes.Join(parts, nil)
				require.True(t, len(gathered) > 0 && bytes.HasPrefix(want, gathered))
				n := somePrefix(random, len(gathered))
				out, want = out.Consume(int64(n)), want[n:]
			}
			require.Equal(t, len(want) == 0, out == nil)
			require.Equal(t, len(want), out.Memory())
			require.EqualValues(t, len(want), out.Len())
		}
		assert.Nil(t, out.Discard())
		assert.Zero(t, ledger.Bytes())
	})
}

func TestOutputKeepsFilesInOrder(t *testing.T) {
	out := NewOutput()
	out.Copy([]byte("head"))
	open, err := os.Open(os.DevNull)
	require.NoError(t, err)
	out.AddFile(&File{File: open, Offset: 10, Size: 100})
	out.Copy([]byte("tail"))
	assert.EqualValues(t, 108, out.Len())
	assert.Equal(t, 8, out.Memory())
	for _, step := range []struct {
		text    string
		file    *File
		consume int64
	}{{"head", nil, 4}, {"", &File{open, 10, 100}, 30}, {"", &File{open, 40, 70}, 70}, {"tail", nil, 4}} {
		parts, file := out.Gather()
		assert.Equal(t, step.text, string(bytes.Join(parts, nil)))
		assert.Equal(t, step.file, file)
		out = out.Consume(step.consume)
	}
	assert.Nil(t, out)
	assert.ErrorIs(t, open.Close(), os.ErrClosed)
}

func TestSharedBytesCountOnce(t *testing.T) {
	var ledger Ledger
	first, second, message := NewOutput(), NewOutput(), noise()[:4096]
	first.Share(message, &ledger)
	second.Share(message, &ledger)
	assert.EqualValues(t, len(message), ledger.Bytes())
	assert.Zero(t, first.Held())
	first.Disown()
	first.Discard()
	assert.EqualValues(t, len(message), ledger.Bytes())
	second.Discard()
	assert.Zero(t, ledger.Bytes())
}
