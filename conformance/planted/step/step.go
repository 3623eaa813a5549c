// Package step stands in for sync/atomic, and for runtime.Gosched, in an
// instrumented build. It calls a hook before each operation.
package step

import (
	"runtime"
	"sync/atomic"
	"unsafe"
)

// Hook, if set, is called before each operation. Waiting means that the caller can
// do nothing until another goroutine has.
var Hook atomic.Pointer[func(waiting bool)]

func before(waiting bool) {
	if hook := Hook.Load(); hook != nil {
		(*hook)(waiting)
	}
}

// Point marks a step that is not an atomic operation.
func Point() { before(false) }

// Gosched is runtime.Gosched.
func Gosched() { before(true); runtime.Gosched() }

// LoadPointer is atomic.LoadPointer.
func LoadPointer(p *unsafe.Pointer) unsafe.Pointer { Point(); return atomic.LoadPointer(p) }

// StorePointer is atomic.StorePointer.
func StorePointer(p *unsafe.Pointer, v unsafe.Pointer) { Point(); atomic.StorePointer(p, v) }

// Bool is atomic.Bool.
type Bool struct{ v atomic.Bool }

// Load returns the value.
func (b *Bool) Load() bool { Point(); return b.v.Load() }

// Store sets the value.
func (b *Bool) Store(v bool) { Point(); b.v.Store(v) }

// Swap sets the value, and returns the old one.
func (b *Bool) Swap(v bool) bool { Point(); return b.v.Swap(v) }

// CompareAndSwap sets the value if it is old.
func (b *Bool) CompareAndSwap(old, v bool) bool { Point(); return b.v.CompareAndSwap(old, v) }

// Uint64 is atomic.Uint64.
type Uint64 struct{ v atomic.Uint64 }

// Load returns the value.
func (u *Uint64) Load() uint64 { Point(); return u.v.Load() }

// Store sets the value.
func (u *Uint64) Store(v uint64) { Point(); u.v.Store(v) }

// Add adds, and returns the sum.
func (u *Uint64) Add(v uint64) uint64 { Point(); return u.v.Add(v) }

// Or sets bits, and returns the old value.
func (u *Uint64) Or(v uint64) uint64 { Point(); return u.v.Or(v) }

// CompareAndSwap sets the value if it is old.
func (u *Uint64) CompareAndSwap(old, v uint64) bool { Point(); return u.v.CompareAndSwap(old, v) }

// Pointer is atomic.Pointer.
type Pointer[T any] struct{ v atomic.Pointer[T] }

// Load returns the value.
func (p *Pointer[T]) Load() *T { Point(); return p.v.Load() }

// Store sets the value.
func (p *Pointer[T]) Store(v *T) { Point(); p.v.Store(v) }

// CompareAndSwap sets the value if it is old.
func (p *Pointer[T]) CompareAndSwap(old, v *T) bool { Point(); return p.v.CompareAndSwap(old, v) }
