// Package fifo is a first-in, first-out queue for one goroutine.
package fifo

// keptCapacity is the largest ring that an empty queue holds on to.
const keptCapacity = 1 << 14

// A Queue is a ring that grows as needed. The zero value is empty. No method is
// goroutine-safe.
type Queue[T any] struct {
	ring        []T // a power of two long
	first, size int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.size }

// Cap returns the number of items that the ring has room for.
func (q *Queue[T]) Cap() int { return len(q.ring) }

// At returns the i-th item from the front, valid until the next Push or Pop.
func (q *Queue[T]) At(i int) *T { return &q.ring[(q.first+i)&(len(q.ring)-1)] }

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) {
	if q.size == len(q.ring) {
		q.grow()
	}
	*q.At(q.size) = item
	q.size++
}

func (q *Queue[T]) grow() {
	ring := make([]T, max(4, 2*len(q.ring)))
	n := copy(ring, q.ring[q.first:])
	copy(ring[n:], q.ring[:q.first])
	q.ring, q.first = ring, 0
}

// Pop removes the front item, which must exist.
func (q *Queue[T]) Pop() T {
	var zero T
	item := q.ring[q.first]
	q.ring[q.first] = zero
	q.first = (q.first + 1) & (len(q.ring) - 1)
	if q.size--; q.size == 0 {
		q.first = 0 // the front of the ring is the part in cache
		if len(q.ring) > keptCapacity {
			q.ring = nil
		}
	}
	return item
}
