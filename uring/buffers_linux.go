package uring

import (
	"errors"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/internal/sys"
)

// The extra cache line puts the buffers' first bytes in different cache sets.
const bufferSize = 4<<10 + 64

// A bufferRing is a group of buffers that the kernel picks from as data arrives.
type bufferRing struct {
	mapping []byte
	entries []providedBuffer
	buffers []byte
	tail    uint16
}

func newBufferRing(ringFD, count int) (*bufferRing, error) {
	page := os.Getpagesize()
	header := (count*int(unsafe.Sizeof(providedBuffer{})) + page - 1) / page * page
	mapping, err := sys.Map(header + count*bufferSize)
	if err != nil {
		return nil, err
	}
	r := &bufferRing{mapping: mapping, entries: view[providedBuffer](mapping, count), buffers: mapping[header:]}
	for id := range count {
		r.recycle(uint16(id))
	}
	r.publish()
	registration := bufferRegistration{addr: address(&mapping[0]), entries: uint32(count)}
	_, _, errno := unix.Syscall6(unix.SYS_IO_URING_REGISTER, uintptr(ringFD), registerBufferRing, uintptr(unsafe.Pointer(&registration)), 1, 0, 0)
	if errno != 0 {
		return nil, errors.Join(os.NewSyscallError("io_uring_register", errno), r.close())
	}
	return r, nil
}

// bytes returns the first n bytes of a buffer.
func (r *bufferRing) bytes(id uint16, n int) []byte {
	return r.buffers[int(id)*bufferSize:][:n:n]
}

// recycle gives a buffer back, with effect from the next publish.
func (r *bufferRing) recycle(id uint16) {
	entry := &r.entries[int(r.tail)&(len(r.entries)-1)]
	entry.addr, entry.len, entry.id = address(&r.buffers[int(id)*bufferSize]), bufferSize, id
	r.tail++
}

// publish lets the kernel use the buffers that have been recycled.
func (r *bufferRing) publish() {
	// Go has no 16-bit atomics, so the tail is stored with the field before it. The two
	// make an aligned word, which the kernel only reads.
	word := (*atomic.Uint32)(unsafe.Pointer(&r.entries[0].id))
	var value uint32
	*(*[2]uint16)(unsafe.Pointer(&value)) = [2]uint16{r.entries[0].id, r.tail}
	if word.Load() != value {
		word.Store(value)
	}
}

// withdraw takes back every buffer, none of which may be in use, so that a receive that the
// kernel still runs while it tears the ring down cannot take input.
func (r *bufferRing) withdraw() {
	r.tail -= uint16(len(r.entries))
	r.publish()
}

func (r *bufferRing) close() error { return sys.Unmap(r.mapping) }

// view reads mapped memory as n values of T, which holds no Go pointers. The kernel has
// aligned the memory, and the result is not used once it is unmapped.
func view[T any](memory []byte, n int) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), n)
}

// address gives the kernel a pointer. The number keeps nothing alive and does
// not follow a moved stack, so p is mapped, or on the heap and held by the backend.
func address[T any](p *T) uint64 { return uint64(uintptr(unsafe.Pointer(p))) }
