package kernel

import (
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/sys"
)

// pipeSize is the most that Linux allows by default.
const pipeSize = 1 << 20

type pipe struct{ out, in int32 }

// NewPipe implements [backend.Splicer]. It is goroutine-safe.
func (Network) NewPipe() (backend.Pipe, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	p := &pipe{out: int32(ends[0]), in: int32(ends[1])}
	// A user who is over the quota for pipes gets two pages, and copying is faster than that.
	if _, err := unix.FcntlInt(uintptr(p.in), unix.F_SETPIPE_SZ, pipeSize); err != nil {
		p.Close()
		return nil, os.NewSyscallError("fcntl", err)
	}
	return p, nil
}

func (p *pipe) Fill(fd int32, size int) (int, syscall.Errno) {
	return sys.Splice(fd, p.in, size)
}

func (p *pipe) Drain(fd int32, size int) (int, syscall.Errno) {
	return sys.Splice(p.out, fd, size)
}

func (p *pipe) Take(into []byte) error {
	n, err := unix.Read(int(p.out), into)
	if err == nil && n < len(into) {
		err = io.ErrUnexpectedEOF
	}
	return os.NewSyscallError("read", err)
}

func (p *pipe) Close() {
	_, _ = unix.Close(int(p.out)), unix.Close(int(p.in)) // Linux frees them even then
}
