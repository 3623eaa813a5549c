package netconn

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"reflect"
	"syscall"

	"github.com/fairloop/fairloop/internal/buffer"
)

// copySize is what ReadFrom holds while it waits for room, as in package net.
const copySize = 32 << 10

// writing is the half of a connection that its callers send on.
type writing struct {
	direction
	busy bool // a call is under way, and others must not come between its pieces
}

// Write sends from the caller's goroutine, and waits while the socket is full. It returns once
// the kernel has all of p. The bytes of two calls never mix. It is goroutine-safe.
func (c *Conn) Write(p []byte) (n int, err error) {
	if pipe := c.detachedPipe(); pipe != nil {
		return pipe.Write(p)
	}
	batched := c.takeBatch()
	err = c.send(func() (done bool, err error) {
		var sent int
		if batched {
			sent, err = c.raw.Write(p)
		} else {
			sent, err = c.raw.SendNow(p[n:])
		}
		n += sent
		return n == len(p), err
	})
	return n, c.opError("write", err)
}

// send calls piece whenever the connection is writable, until that is done.
func (c *Conn) send(piece func() (done bool, err error)) error {
	w := &c.writes
	w.Lock()
	defer w.Unlock()
	err := w.await(func() bool { return !w.busy && c.raw.Writable() })
	if err != nil {
		return err
	}
	w.busy = true
	for done := false; !done && err == nil; {
		w.Unlock() // the loop takes it too, and must not wait for a system call
		done, err = piece()
		w.Lock()
		switch {
		case err != nil && !errors.Is(err, errors.ErrUnsupported):
			err = cmp.Or(w.interrupted(), w.ended, writeFailure(err))
		case !done && err == nil:
			err = w.await(c.raw.Writable)
		case done && !c.raw.Writable():
			_ = w.await(c.raw.Writable) // the transport's TLS has queued the last piece, and will send it regardless
		}
	}
	w.busy = false
	w.changed.Broadcast()
	return err
}

func (w *writing) await(ready func() bool) error {
	for {
		if err := cmp.Or(w.interrupted(), w.ended); err != nil || ready() {
			return err
		}
		if err := w.wait(); err != nil {
			return err
		}
	}
}

// writeFailure returns what the cause of a close means to a writer.
func writeFailure(cause error) error {
	if errors.Is(cause, io.EOF) {
		return syscall.EPIPE
	}
	return cause
}

// ReadFrom copies r to the connection until EOF. It sends a regular file with sendfile, and a
// *bytes.Reader with no copy, also inside an *io.LimitedReader. It is goroutine-safe.
func (c *Conn) ReadFrom(r io.Reader) (total int64, err error) {
	limited, ok := r.(*io.LimitedReader)
	if !ok {
		limited = &io.LimitedReader{R: r, N: math.MaxInt64}
	}
	if file := fileOf(limited.R); file != nil {
		total, err = c.sendFile(file, limited.N)
	} else if memory, ok := limited.R.(*bytes.Reader); ok && memory.Len() > 0 && int64(memory.Len()) <= limited.N {
		total, err = memory.WriteTo(c)
	}
	if limited.N -= total; err == nil && limited.N > 0 {
		block := buffer.Get(copySize)
		defer block.Release()
		var n int64
		n, err = io.CopyBuffer(struct{ io.Writer }{c}, limited, block.Bytes[:copySize])
		total += n
	}
	if err != nil {
		err = &net.OpError{Op: "readfrom", Net: c.family.network, Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
	}
	return total, err
}

// fileOf also sees through the wrapper in which io.Copy passes a file on. Any other type that
// embeds one may have a Read of its own.
func fileOf(r io.Reader) *os.File {
	if v := reflect.ValueOf(r); v.Kind() == reflect.Struct && v.Type().PkgPath() == "os" {
		if field := v.FieldByName("File"); field.IsValid() {
			r, _ = field.Interface().(io.Reader)
		}
	}
	file, _ := r.(*os.File)
	return file
}

// sendFile sends what it can of a file without a copy, and leaves the file at the rest.
func (c *Conn) sendFile(file *os.File, limit int64) (total int64, err error) {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0, nil //nolint:nilerr // reading it will tell
	}
	start, err := file.Seek(0, io.SeekCurrent)
	length := min(limit, info.Size()-start)
	if err != nil || length <= copySize {
		return 0, nil //nolint:nilerr // reading it will tell
	}
	err = c.send(func() (done bool, err error) {
		sent, err := c.raw.SendFileNow(file, start+total, length-total)
		total += sent
		return total == length, err
	})
	_, seekErr := file.Seek(start+total, io.SeekStart)
	if errors.Is(err, errors.ErrUnsupported) {
		err = nil
	}
	return total, cmp.Or(c.opError("write", err), seekErr)
}
