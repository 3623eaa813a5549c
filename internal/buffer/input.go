package buffer

// MaxRead is the size of a backend's buffer for large reads. It is also where a round stops
// reading, so that replies leave while they are still in cache.
const MaxRead = 256 << 10

// An Input is a contiguous run of bytes that grows at the back and is consumed at
// the front, in time linear in their number. The zero value is empty. No method is
// goroutine-safe.
type Input struct{ block *Block }

// Bytes returns the contents, valid until the next change.
func (in *Input) Bytes() []byte {
	if in.block == nil {
		return nil
	}
	return in.block.Bytes[in.block.start:len(in.block.Bytes):len(in.block.Bytes)]
}

// Len returns the number of bytes.
func (in *Input) Len() int { return len(in.Bytes()) }

// Held returns the memory that the bytes keep alive.
func (in *Input) Held() int {
	if in.block == nil {
		return 0
	}
	return cap(in.block.Bytes)
}

// Append adds a copy of p.
func (in *Input) Append(p []byte) {
	if in.block == nil || len(p) > cap(in.block.Bytes)-len(in.block.Bytes) {
		old, kept := in.block, in.Bytes()
		// Half as much again as is moved keeps the moving linear.
		in.block = Get(len(kept) + max(len(p), len(kept)/2))
		if in.block.Bytes = append(in.block.Bytes, kept...); old != nil {
			old.Release()
		}
	}
	in.block.Bytes = append(in.block.Bytes, p...)
}

// Consume drops the first n bytes.
func (in *Input) Consume(n int) {
	if in.block == nil {
		return
	}
	in.block.start += n
	// A small remainder must not pin a large block.
	if old, rest := in.block, in.Bytes(); len(rest) == 0 || len(rest) < cap(old.Bytes)/4 && cap(old.Bytes) > 8<<minShift {
		if *in = (Input{}); len(rest) > 0 {
			in.Append(rest)
		}
		old.Release()
	}
}
