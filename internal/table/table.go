// Package table is an array that grows by pages.
package table

const pageSize = 256

// A Table never moves its entries, so a pointer to one stays valid, and growing
// leaves no garbage to swell the memory that each connection costs. The zero value
// is empty. No method is goroutine-safe.
type Table[T any] struct {
	pages []*[pageSize]T
	size  uint32
}

// Len returns one more than the highest index that At has been given.
func (t *Table[T]) Len() uint32 { return t.size }

// At returns an entry, which is zero at first.
func (t *Table[T]) At(index uint32) *T {
	if index >= t.size {
		t.grow(index)
	}
	return &t.pages[index/pageSize][index%pageSize]
}

func (t *Table[T]) grow(index uint32) {
	for t.size = index + 1; len(t.pages) <= int(index/pageSize); {
		t.pages = append(t.pages, new([pageSize]T))
	}
}
