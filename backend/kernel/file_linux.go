package kernel

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/sys"
)

type file int32

// KeepFile implements [backend.Network]. It is goroutine-safe.
func (Network) KeepFile(original *os.File) (backend.File, error) {
	fd, err := sys.DuplicateOf(original)
	if err != nil {
		return nil, err
	}
	return file(fd), nil
}

// SendFile implements [backend.Network]. It is goroutine-safe.
func (Network) SendFile(fd int32, f backend.File, offset int64, size int) (int, syscall.Errno) {
	return sys.SendFile(fd, int32(f.(file)), offset, size)
}

func (f file) ReadAt(p []byte, offset int64) (total int, err error) {
	for total < len(p) {
		switch n, err := unix.Pread(int(f), p[total:], offset+int64(total)); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return total, os.NewSyscallError("pread", err)
		case n == 0:
			return total, io.EOF
		default:
			total += n
		}
	}
	return total, nil
}

// Close leaves a deleted file to a goroutine. Its last close frees its blocks,
// which takes half a second for each GiB.
func (f file) Close() error {
	var info unix.Stat_t
	if unix.Fstat(int(f), &info) == nil && info.Nlink > 0 {
		return unix.Close(int(f))
	}
	go func() { _ = unix.Close(int(f)) }() // it was only read
	return nil
}
