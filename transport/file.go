package transport

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/fairloop/fairloop/internal/buffer"
)

// Up to smallFile bytes, reading a file costs less than a sendfile of its own.
const smallFile = 32 << 10

// SendFile queues length bytes of a regular file from offset, in order with other
// writes. The caller may close the file on return. A range that the file does not
// have is refused; if the file shrinks later, the connection closes. Both errors
// wrap io.ErrUnexpectedEOF. It can wait for the disk, and is goroutine-safe.
func (c *Conn) SendFile(file *os.File, offset, length int64) error {
	if offset < 0 || length < 0 {
		return fmt.Errorf("transport: cannot send %d bytes from offset %d", length, offset)
	}
	if length <= smallFile {
		return c.copyFile(file, offset, int(length))
	}
	info, err := file.Stat()
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("transport: %q is not a regular file", file.Name())
	case length > info.Size()-offset:
		return errShortFile
	}
	kept, err := c.home.io.Network().KeepFile(file)
	if err != nil {
		return err
	}
	if err := c.beginWrite(0, false); err != nil {
		_ = kept.Close() // it was not even read
		return err
	}
	c.out.AddFile(&buffer.File{File: kept, Offset: offset, Size: length})
	return c.endWrite()
}

var errShortFile = fmt.Errorf("transport: the file is shorter than the range to send: %w", io.ErrUnexpectedEOF)

func (c *Conn) copyFile(file *os.File, offset int64, length int) error {
	block := buffer.Get(length)
	defer block.Release()
	_, err := file.ReadAt(block.Bytes[:length], offset)
	if errors.Is(err, io.EOF) {
		return errShortFile
	}
	if err == nil {
		_, err = c.Write(block.Bytes[:length])
	}
	return err
}
