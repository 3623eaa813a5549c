package buffer

import (
	"sync"
	"unsafe"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/fifo"
)

const (
	// Blocks grow with the backlog up to growthLimit, and with one write up to
	// blockLimit.
	growthLimit = 64 << 10
	blockLimit  = 256 << 10
	// guessLimit bounds a first block that is larger than its write.
	guessLimit = 8 << 10
	// Below shareFrom bytes a copy costs less than a part of its own.
	shareFrom = 512
	// sendLimit bounds one send, so that it holds the loop for a fraction of a millisecond.
	sendLimit = 512 << 10
	// keptPieces is the longest queue that goes back to the pool.
	keptPieces = 16
	// Each file holds a descriptor. Past freeFiles, it counts as fileCost bytes of memory, so that
	// the limits on memory bound those too.
	freeFiles = 8
	fileCost  = 64 << 10
)

// A File is a range of an open file that the Output closes once it is sent.
type File struct {
	backend.File
	Offset, Size int64
}

// A piece is unsent bytes, in a block or in the caller's memory, or else a file.
type piece struct {
	data  []byte
	block *Block
	share *share
	file  *File
}

// An Output is a queue of bytes and files to send. A nil Output is empty. No method
// is goroutine-safe, but what Gather returns stays valid while more is added.
type Output struct {
	pieces    fifo.Queue[piece]
	memory    int
	blocks    int // their capacity
	shared    int // the whole size of each slice in a ledger
	files     int
	fileBytes int64
	parts     [][]byte
	// lastSent outlives the trip through the pool. A first block that large lets the
	// next writes of the same kind go out as one part, which the kernel takes faster.
	lastSent int
}

var outputs = sync.Pool{New: func() any { return new(Output) }}

// NewOutput returns an empty Output.
func NewOutput() *Output { return outputs.Get().(*Output) }

// Memory returns the number of unsent bytes that are not in files, and the cost of the files.
func (o *Output) Memory() int {
	if o == nil {
		return 0
	}
	return o.memory + o.filesCost()
}

func (o *Output) filesCost() int { return max(o.files-freeFiles, 0) * fileCost }

// Held returns the memory that o alone keeps alive, and the cost of its files. A short queue's own is left out.
func (o *Output) Held() int {
	if o == nil {
		return 0
	}
	held := o.blocks + o.filesCost()
	if o.pieces.Cap() > keptPieces {
		held += o.pieces.Cap()*int(unsafe.Sizeof(piece{})) + cap(o.parts)*int(unsafe.Sizeof([]byte{}))
	}
	return held
}

// Shared returns the size of the slices that o has entered in a ledger.
func (o *Output) Shared() int {
	if o == nil {
		return 0
	}
	return o.shared
}

// Len returns the number of unsent bytes.
func (o *Output) Len() int64 {
	if o == nil {
		return 0
	}
	return int64(o.memory) + o.fileBytes
}

// Copy adds a copy of p.
func (o *Output) Copy(p []byte) {
	for len(p) > 0 {
		last := o.writable(len(p))
		used := len(last.block.Bytes)
		n := copy(last.block.Bytes[used:cap(last.block.Bytes)], p)
		last.block.Bytes, last.data = last.block.Bytes[:used+n], last.data[:len(last.data)+n]
		o.memory += n
		p = p[n:]
	}
}

// CopyAll adds a copy of parts, which have size bytes between them.
func (o *Output) CopyAll(parts [][]byte, size int) {
	if size == 0 {
		return
	}
	last := o.writable(size)
	bytes := last.block.Bytes
	if size > cap(bytes)-len(bytes) {
		for _, p := range parts {
			o.Copy(p)
		}
		return
	}
	for _, p := range parts {
		if len(p) > 0 {
			bytes = append(bytes, p...)
		}
	}
	last.block.Bytes, last.data = last.block.Bytes[:len(bytes)], last.data[:len(last.data)+size]
	o.memory += size
}

// writable returns the last piece, which it makes sure has a block with room.
func (o *Output) writable(wanted int) *piece {
	if n := o.pieces.Len(); n > 0 {
		if last := o.pieces.At(n - 1); last.block != nil && len(last.block.Bytes) < cap(last.block.Bytes) {
			return last
		} else if last.block != nil {
			wanted = max(wanted, min(2*cap(last.block.Bytes), growthLimit))
		}
	} else {
		wanted = max(wanted, o.lastSent)
	}
	block := Get(min(wanted, blockLimit))
	o.blocks += cap(block.Bytes)
	o.pieces.Push(piece{data: block.Bytes, block: block})
	return o.pieces.At(o.pieces.Len() - 1)
}

// Share adds p itself, which nobody may change afterwards, and enters it in the
// ledger unless that is nil.
func (o *Output) Share(p []byte, ledger *Ledger) {
	if len(p) < shareFrom {
		o.Copy(p)
		return
	}
	o.pieces.Push(piece{data: p, share: ledger.enter(p)})
	if ledger != nil {
		o.shared += len(p)
	}
	o.memory += len(p)
}

// Disown takes the shared bytes out of their ledger now, rather than once they are gone.
func (o *Output) Disown() {
	for i := 0; o != nil && i < o.pieces.Len(); i++ {
		o.disown(o.pieces.At(i))
	}
}

func (o *Output) disown(p *piece) {
	if p.share != nil {
		o.shared -= p.share.slice.size
		p.share.leave()
		p.share = nil
	}
}

// AddFile adds a range that is not empty.
func (o *Output) AddFile(f *File) {
	o.pieces.Push(piece{file: f})
	o.files++
	o.fileBytes += f.Size
}

// Gather returns what comes first: slices for one send, or else a file. The Output
// must not be empty.
func (o *Output) Gather() ([][]byte, *File) {
	clear(o.parts)
	o.parts = o.parts[:0]
	for i, size := 0, 0; i < min(o.pieces.Len(), backend.MaxParts) && size < sendLimit; i++ {
		p := o.pieces.At(i)
		if p.file != nil {
			break
		}
		o.parts = append(o.parts, p.data[:min(len(p.data), sendLimit-size)])
		size += len(p.data)
	}
	return o.parts, o.pieces.At(0).file
}

// Consume drops the first n bytes. It returns o, or nil once o is empty and has
// gone back to its pool.
func (o *Output) Consume(n int64) *Output {
	o.lastSent = int(min(n, guessLimit))
	for o.pieces.Len() > 0 {
		p := o.pieces.At(0)
		if f := p.file; f != nil {
			step := min(n, f.Size)
			f.Offset, f.Size, o.fileBytes, n = f.Offset+step, f.Size-step, o.fileBytes-step, n-step
			if f.Size > 0 {
				return o
			}
			o.files--
			_ = f.Close() // it was only read
		} else {
			step := int(min(n, int64(len(p.data))))
			p.data, o.memory, n = p.data[step:], o.memory-step, n-int64(step)
			if len(p.data) > 0 {
				return o
			}
			if o.disown(p); p.block != nil {
				o.blocks -= cap(p.block.Bytes)
				p.block.Release()
			}
		}
		o.pieces.Pop()
	}
	if clear(o.parts); o.pieces.Cap() <= keptPieces {
		outputs.Put(o)
	}
	return nil
}

// Discard drops everything, and returns nil.
func (o *Output) Discard() *Output {
	if o == nil {
		return nil
	}
	return o.Consume(o.Len())
}
