package connrules

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// These need descriptors that can be polled, and inotify.
var watchRules = []rule{
	{"Watch/ReadsUntilTheEnd", (*scene).watchReads},
	{"Watch/WritesAsThereIsRoom", (*scene).watchWrites},
	{"Watch/ReaderGoneFromAFullPipe", (*scene).watchBrokenPipe},
	{"Watch/LeavesTheSourceAlone", (*scene).watchBorrows},
	{"Watch/Inotify", (*scene).watchInotify},
	{"Watch/SurvivesARebuild", (*scene).watchRebuilds},
	{"Watch/Causes", (*scene).watchCauses},
	{"Watch/BadSources", (*scene).watchRefusals},
}

func (s *scene) pipe() (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	require.NoError(s, err)
	s.Cleanup(func() { _, _ = reader.Close(), writer.Close() }) // the test may have closed them
	require.NoError(s, reader.SetDeadline(time.Now().Add(looptest.Patience)))
	return reader, writer
}

func (s *scene) writeText(w io.Writer, text string) {
	s.Helper()
	_, err := io.WriteString(w, text)
	require.NoError(s, err)
}

// watch returns a watcher, and where its cause goes.
func (s *scene) watch(source syscall.Conn, config transport.WatchConfig) (*transport.Watcher, <-chan error) {
	s.Helper()
	cause := make(chan error, 2)
	config.OnClose = func(_ *transport.Watcher, err error) { cause <- err }
	w, err := transport.Watch(s.loop(), source, config)
	if errors.Is(err, errors.ErrUnsupported) {
		s.Skip("this backend watches no descriptors")
	}
	require.NoError(s, err)
	return w, cause
}

// readsInto passes on each read of up to size bytes, or the text of its error.
func readsInto(reads chan<- string, size int) transport.WatchConfig {
	return transport.WatchConfig{OnReadable: func(w *transport.Watcher) {
		p := make([]byte, size)
		if n, err := w.Read(p); err == nil {
			reads <- string(p[:n])
		} else if !errors.Is(err, transport.ErrNotReady) {
			reads <- err.Error()
		}
	}}
}

func (s *scene) watchReads() {
	reader, writer := s.pipe()
	reads := make(chan string, kib)
	s.writeText(writer, "abc")
	w, _ := s.watch(reader, readsInto(reads, 2))
	assert.Equal(s, "ab", looptest.Await(s, reads))
	assert.Equal(s, "c", looptest.Await(s, reads), "what is left unread is told again")

	w.Pause()
	s.settle()
	s.writeText(writer, "d")
	require.NoError(s, writer.Close())
	s.rests()
	assert.Empty(s, reads)
	w.Resume()
	assert.Equal(s, "d", looptest.Await(s, reads))
	assert.Equal(s, io.EOF.Error(), looptest.Await(s, reads))
	s.rests()
	assert.Empty(s, reads)
}

func (s *scene) watchWrites() {
	reader, writer := s.pipe()
	unsent := rig.Payload(mib)
	s.watch(writer, transport.WatchConfig{OnWritable: func(w *transport.Watcher) {
		n, err := w.Write(unsent)
		unsent = unsent[n:]
		assert.Equal(s, len(unsent) > 0, errors.Is(err, transport.ErrNotReady), err)
	}})
	s.rests()
	got := make([]byte, mib)
	_, err := io.ReadFull(reader, got)
	require.NoError(s, err)
	assert.True(s, string(got) == string(rig.Payload(mib)), "other bytes arrived")
	s.rests()
}

func (s *scene) watchBrokenPipe() {
	reader, writer := s.pipe()
	results := make(chan error, kib)
	s.watch(writer, transport.WatchConfig{OnWritable: func(w *transport.Watcher) {
		_, err := w.Write(rig.Payload(4 * mib))
		results <- err
	}})
	require.ErrorIs(s, looptest.Await(s, results), transport.ErrNotReady)
	require.NoError(s, reader.Close())
	assert.ErrorIs(s, looptest.Await(s, results), syscall.EPIPE)
	s.rests()
}

func (s *scene) watchBorrows() {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0) // blocking
	require.NoError(s, err)
	near, far := os.NewFile(uintptr(fds[0]), "near"), os.NewFile(uintptr(fds[1]), "far")
	defer near.Close()
	defer far.Close()
	reads := make(chan string, kib)
	w, cause := s.watch(near, readsInto(reads, kib))
	_, err = w.Read(make([]byte, 1))
	assert.ErrorIs(s, err, transport.ErrNotReady)
	_, err = w.Write([]byte("x"))
	assert.ErrorContains(s, err, "O_NONBLOCK")
	s.writeText(far, "watched")
	assert.Equal(s, "watched", looptest.Await(s, reads))

	require.NoError(s, w.Close())
	assert.ErrorIs(s, w.Close(), net.ErrClosed)
	looptest.Await(s, w.Done())
	assert.ErrorIs(s, looptest.Await(s, cause), net.ErrClosed)
	_, err = w.Read(make([]byte, 1))
	assert.ErrorIs(s, err, net.ErrClosed)

	s.writeText(far, "the owner's")
	got := make([]byte, kib)
	n, err := near.Read(got)
	require.NoError(s, err)
	assert.Equal(s, "the owner's", string(got[:n]))
	flags, err := unix.FcntlInt(uintptr(fds[0]), unix.F_GETFL, 0)
	require.NoError(s, err)
	assert.Zero(s, flags&unix.O_NONBLOCK)
}

func (s *scene) watchInotify() {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	require.NoError(s, err)
	events, path := os.NewFile(uintptr(fd), "inotify"), s.tempPath()
	defer events.Close()
	_, err = unix.InotifyAddWatch(fd, filepath.Dir(path), unix.IN_CREATE)
	require.NoError(s, err)
	reads := make(chan string, kib)
	s.watch(events, readsInto(reads, kib))
	require.NoError(s, os.WriteFile(path+"-created", nil, 0o600))
	assert.Contains(s, looptest.Await(s, reads), "-created")
}

func (s *scene) watchRebuilds() {
	var broken atomic.Bool
	s.tap.Wait = func(inner backend.Backend, timeout time.Duration) (backend.Outcome, error) {
		if broken.Swap(false) {
			return backend.Nothing, syscall.EIO
		}
		return inner.Wait(timeout)
	}
	reader, writer := s.pipe()
	reads := make(chan string, kib)
	s.watch(reader, readsInto(reads, kib))
	s.rests()
	broken.Store(true)
	s.until("the backend is rebuilt", func() bool {
		s.settle()
		return s.loop().Stats().Rebuilds > 0
	})
	s.writeText(writer, "after")
	assert.Equal(s, "after", looptest.Await(s, reads))
}

func (s *scene) watchCauses() {
	s.config.OnPanic = func(*loop.PanicError) {}
	panics := transport.WatchConfig{OnReadable: func(*transport.Watcher) { panic("in OnReadable") }}
	reader, writer := s.pipe()
	_, cause := s.watch(reader, panics)
	s.writeText(writer, "x")
	assert.ErrorContains(s, looptest.Await(s, cause), "in OnReadable")

	reader, writer = s.pipe()
	reads := make(chan string, 1)
	s.watch(reader, readsInto(reads, kib))
	require.NoError(s, reader.Close())
	s.writeText(writer, "closing the source is no cause")
	assert.Equal(s, "closing the source is no cause", looptest.Await(s, reads))

	reader, _ = s.pipe()
	w, cause := s.watch(reader, panics)
	require.NoError(s, s.loop().Shutdown(looptest.Context(s)))
	looptest.Await(s, w.Done())
	assert.ErrorIs(s, looptest.Await(s, cause), transport.ErrShutdown)
	assert.Empty(s, cause)
	_, err := transport.Watch(s.loop(), reader, panics)
	assert.ErrorIs(s, err, loop.ErrClosed)
}

func (s *scene) watchRefusals() {
	config := readsInto(nil, 1)
	_, err := transport.Watch(s.loop(), s.tempFile(nil), config)
	assert.ErrorIs(s, err, errors.ErrUnsupported)
	reader, _ := s.pipe()
	_, err = transport.Watch(s.loop(), reader, transport.WatchConfig{})
	assert.ErrorContains(s, err, "OnReadable or OnWritable")
	require.NoError(s, reader.Close())
	for _, source := range []syscall.Conn{nil, (*os.File)(nil), reader} {
		_, err = transport.Watch(s.loop(), source, config)
		assert.Error(s, err)
	}
}
