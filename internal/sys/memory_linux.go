package sys

import (
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

var mappings atomic.Int64

// Map returns zeroed memory outside the Go heap, resident only once touched.
func Map(size int) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil {
		mappings.Add(1)
	}
	return memory, os.NewSyscallError("mmap", err)
}

// Unmap frees what Map returned.
func Unmap(memory []byte) error {
	mappings.Add(-1)
	return os.NewSyscallError("munmap", unix.Munmap(memory))
}

// Mappings counts what Map has returned and Unmap has not freed. The kernel merges
// such mappings with their neighbours, so a test cannot find a leak in /proc.
func Mappings() int64 { return mappings.Load() }
