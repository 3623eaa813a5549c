package portable

import (
	"os"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/buffer"
)

// A file is closed by a goroutine, since the last close of a deleted file frees its
// blocks, which can take a second.
type file struct{ *os.File }

func (f file) Close() error {
	go func() { _ = f.File.Close() }() // it was only read
	return nil
}

func (*network) KeepFile(original *os.File) (backend.File, error) {
	kept, err := copyFile(original)
	if err != nil {
		return nil, err
	}
	return file{kept}, nil
}

func (n *network) SendFile(fd int32, f backend.File, offset int64, size int) (int, syscall.Errno) {
	size = min(size, buffer.MaxRead)
	block := buffer.Get(size)
	defer block.Release()
	read, err := f.ReadAt(block.Bytes[:size], offset)
	if read == 0 {
		return 0, readErrno(err)
	}
	return n.SendNow(fd, nil, block.Bytes[:read])
}
