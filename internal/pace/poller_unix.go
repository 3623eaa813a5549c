//go:build unix

package pace

import (
	"errors"
	"os"
	"syscall"
)

// A poller makes the runtime poll the network. It does so only on a processor with
// nothing to run, or every 10 ms, and a goroutine that merely yields is still
// something to run. So this waits on a pipe that is ready.
type poller struct {
	reader, writer *os.File
	conn           syscall.RawConn
	onReadable     func(uintptr) bool // park, bound once so that a poll does not allocate
	parked         bool
	tokens         [8]byte
}

func (p *poller) open() (err error) {
	if p.reader, p.writer, err = os.Pipe(); err != nil {
		return err
	}
	p.onReadable = p.park
	if p.conn, err = p.reader.SyscallConn(); err != nil {
		return errors.Join(err, p.close())
	}
	return nil
}

func (p *poller) close() error {
	if p.reader == nil {
		return nil
	}
	return errors.Join(p.reader.Close(), p.writer.Close())
}

// touch makes a system call that the runtime knows of.
func (p *poller) touch() {
	if p.writer != nil {
		_, _ = p.writer.Write(nil) // only the call matters
	}
}

// poll returns once the network has been polled, and reports whether it could wait.
func (p *poller) poll() bool {
	if p.parked = false; p.conn == nil || p.conn.Read(p.onReadable) != nil || !p.parked {
		return false
	}
	_, _ = p.reader.Read(p.tokens[:]) // a byte left behind changes nothing
	return true
}

func (p *poller) park(uintptr) (done bool) {
	if p.parked {
		return true
	}
	_, err := p.writer.Write(p.tokens[:1])
	p.parked = err == nil
	return !p.parked
}
