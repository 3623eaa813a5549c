package kernel

import (
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/sys"
)

type file int32

// KeepFile implements [backend.Network].
func (Network) KeepFile(original *os.File) (backend.File, error) {
	fd, err := sys.Duplicate(original)
	return file(fd), err
}

// SendFile implements [backend.Network].
func (Network) SendFile(fd int32, f backend.File, offset int64, size int) (int, syscall.Errno) {
	return sys.SendFile(fd, int32(f.(file)), offset, size)
}

func (f file) ReadAt(p []byte, offset int64) (total int, err error) {
	for total < len(p) {
		switch n, errno := sys.ReadAt(int32(f), p[total:], offset+int64(total)); {
		case errno == unix.EINTR:
		case errno != 0:
			return total, os.NewSyscallError("pread", errno)
		case n == 0:
			return total, io.EOF
		default:
			total += n
		}
	}
	return total, nil
}

// Close leaves a file without a name to a goroutine. Its last close frees its blocks,
// which takes half a second for each GiB.
func (f file) Close() error {
	var info unix.Stat_t
	if unix.Fstat(int(f), &info) == nil && info.Nlink > 0 {
		return unix.Close(int(f))
	}
	go func() { _ = unix.Close(int(f)) }() // it was only read
	return nil
}
