//go:build unix

package portable

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/sys"
)

// A watched is a copy of any descriptor. Its flags are the original's, and are left alone.
type watched struct {
	*rawPoller
	network *network
	file    *os.File
	key     int32

	// The runtime's poller refuses a blocking descriptor. A thread then waits in poll,
	// for it or for the end of this pipe.
	closing, closer *os.File
	polling         sync.RWMutex
}

func (n *network) Watch(source syscall.RawConn) (backend.Descriptor, error) {
	if _, real := n.system.(host); !real {
		return nil, fmt.Errorf("portable: this network has no descriptors: %w", errors.ErrUnsupported)
	}
	file, err := copyDescriptor(source)
	if err != nil {
		return nil, err
	}
	w := &watched{network: n, file: file}
	if err := w.open(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	w.key = n.add(&socket{pollable: w, handle: file})
	return w, nil
}

func (w *watched) open() error {
	info, err := w.file.Stat()
	if err != nil {
		return err
	}
	raw, _ := rawOf(w.file)
	if w.rawPoller, err = newRawPoller(raw, false); err != nil {
		return err
	}
	refused := poll(w.fd, false)&unix.POLLNVAL != 0 // as a device is on macOS
	null, _ := os.Stat(os.DevNull)
	// Package os calls an eventfd regular, since its mode has no type at all.
	if kind := info.Sys().(*syscall.Stat_t).Mode & unix.S_IFMT; kind == unix.S_IFREG || kind == unix.S_IFDIR || os.SameFile(info, null) || refused {
		return sys.ErrNotPollable
	}
	if !isPolled(w.file) {
		w.closing, w.closer, err = os.Pipe()
	}
	return err
}

func isPolled(file *os.File) bool { return file.SetDeadline(time.Time{}) == nil }

func (w *watched) Await(write bool) {
	if w.closing == nil {
		w.rawPoller.Await(write)
		return
	}
	w.polling.RLock()
	defer w.polling.RUnlock()
	raw, _ := rawOf(w.closing)
	_ = raw.Control(func(closing uintptr) { // it fails after Close
		targets := []unix.PollFd{pollFor(w.fd, write), pollFor(int(closing), false)}
		for {
			if _, err := unix.Poll(targets, -1); !errors.Is(err, unix.EINTR) {
				return
			}
		}
	})
}

func (w *watched) FD() int32 { return w.key }

func (w *watched) Read(p []byte) (int, error) {
	if !w.Ready(false) { // the descriptor may be blocking
		return 0, unix.EAGAIN
	}
	return sys.ReadDescriptor(w.fd, p)
}

func (w *watched) Write(p []byte) (int, error) { return sys.WriteDescriptor(w.fd, p) }

func (w *watched) Close() (err error) {
	w.network.remove(w.key)
	if w.closing != nil {
		err = w.closer.Close()
		w.polling.Lock()
		defer w.polling.Unlock()
		err = errors.Join(err, w.closing.Close())
	}
	return errors.Join(err, w.file.Close())
}
