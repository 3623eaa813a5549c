package transport

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

// ErrNotReady means that a [Watcher] has nothing to read, or no room to write.
var ErrNotReady = errors.New("transport: the descriptor is not ready")

// WatchConfig holds a watcher's callbacks, which run on its loop and must not block. It
// needs OnReadable or OnWritable. A panic closes the watcher.
type WatchConfig struct {
	// OnReadable is called once a round while a read would not block, or would fail.
	OnReadable func(w *Watcher)
	// OnWritable is called once when a write would not block, or would fail: at the
	// start, after a Write that returned ErrNotReady, and after AwaitWritable.
	OnWritable func(w *Watcher)
	// OnClose is the last call. Its cause is net.ErrClosed after Close, ErrShutdown,
	// ErrAborted or a panic.
	OnClose func(w *Watcher, cause error)
}

// A Watcher tells when a descriptor is ready. When the loop shuts down, it closes after the
// connections and pool work have drained.
type Watcher struct {
	loop   *loop.Loop
	config WatchConfig
	done   chan struct{}

	paused, inputEnded, wantsRoom, flushRequested atomic.Bool
	cause                                         atomic.Pointer[error] // set once it is closing

	mu         sync.Mutex // keeps descriptor open during a Read or Write
	descriptor backend.Descriptor

	// Only the loop touches these.
	waits    readiness
	released bool
}

// Watch has the next loop of loops watch a pipe, an inotify instance, a TUN device or
// anything else that can be polled. The source stays the caller's, with its flags unchanged,
// and the watcher holds a copy of its descriptor until Done. It is goroutine-safe and does
// not wait.
func Watch(loops loop.Set, source syscall.Conn, config WatchConfig) (*Watcher, error) {
	if source == nil || config.OnReadable == nil && config.OnWritable == nil {
		return nil, errors.New("transport: Watch needs a source, and OnReadable or OnWritable")
	}
	w := &Watcher{loop: loops.Next(), config: config, done: make(chan struct{})}
	raw, err := source.SyscallConn()
	if err == nil {
		w.descriptor, err = loopio.Of(w.loop).Network().Watch(raw)
	}
	if err != nil {
		return nil, fmt.Errorf("transport: cannot watch the descriptor: %w", err)
	}
	w.wantsRoom.Store(true)
	w.flushRequested.Store(true) // so that nothing is flushed before attach
	if err := attachSoon(w.loop, (*watchOwner)(w).attach); err != nil {
		return nil, errors.Join(err, w.descriptor.Close())
	}
	return w, nil
}

// Loop returns the watcher's loop. It is goroutine-safe.
func (w *Watcher) Loop() *loop.Loop { return w.loop }

// Done is closed after OnClose, once the watcher has let go of the descriptor. It is
// goroutine-safe.
func (w *Watcher) Done() <-chan struct{} { return w.done }

// Read reads once, or returns [ErrNotReady]. After io.EOF or any other failure, OnReadable
// is not called again until Resume. It is goroutine-safe and does not wait.
func (w *Watcher) Read(p []byte) (int, error) {
	n, err := w.transfer(backend.Descriptor.Read, p)
	if err != nil && !errors.Is(err, ErrNotReady) && !errors.Is(err, syscall.EINVAL) { // EINVAL says that p is too small
		w.inputEnded.Store(true)
	}
	return n, err
}

// Write writes once, and buffers nothing. If not all of p fits, it returns how much did and
// [ErrNotReady], and OnWritable follows. The descriptor must be non-blocking. It is
// goroutine-safe and does not wait.
func (w *Watcher) Write(p []byte) (int, error) {
	n, err := w.transfer(backend.Descriptor.Write, p)
	if n < len(p) {
		err = cmp.Or(err, ErrNotReady)
	}
	if errors.Is(err, ErrNotReady) {
		w.AwaitWritable()
	}
	return n, err
}

var _ io.ReadWriteCloser = (*Watcher)(nil)

func (w *Watcher) transfer(call func(backend.Descriptor, []byte) (int, error), p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing() {
		return 0, net.ErrClosed
	}
	n, err := call(w.descriptor, p)
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR) {
		err = ErrNotReady
	}
	return n, err
}

// AwaitWritable asks for one call of OnWritable. It is goroutine-safe and does not wait.
func (w *Watcher) AwaitWritable() {
	w.wantsRoom.Store(true)
	w.touch()
}

// Pause stops the calls of OnReadable until Resume. It is goroutine-safe and does not wait.
func (w *Watcher) Pause() { w.paused.Store(true) }

// Resume has OnReadable called again. It is goroutine-safe and does not wait.
func (w *Watcher) Resume() {
	w.paused.Store(false)
	w.inputEnded.Store(false)
	w.touch()
}

// Close ends the watch, and leaves the source open. It never waits; Done tells when. It is
// goroutine-safe.
func (w *Watcher) Close() error {
	if !w.closeWith(net.ErrClosed) {
		return net.ErrClosed
	}
	return nil
}

func (w *Watcher) closeWith(cause error) (first bool) {
	if first = w.cause.CompareAndSwap(nil, &cause); first {
		w.touch()
	}
	return first
}

func (w *Watcher) closing() bool { return w.cause.Load() != nil }

func (w *Watcher) wantsInput() bool {
	return w.config.OnReadable != nil && !w.paused.Load() && !w.inputEnded.Load()
}

func (w *Watcher) touch() {
	if !w.flushRequested.Swap(true) {
		loopio.Of(w.loop).RequestFlush((*watchOwner)(w))
	}
}

// watchOwner is a Watcher as the loop sees it.
type watchOwner Watcher

func (o *watchOwner) attach() {
	w := (*Watcher)(o)
	if o.waits.attach(o.loop, o, o.descriptor.FD(), w.touch) != nil {
		w.closeWith(ErrAborted)
		o.free()
		return
	}
	loopio.Of(o.loop).RequestFlush(o)
}

func (o *watchOwner) Complete(event *backend.Event) {
	w := (*Watcher)(o)
	switch ready := o.waits.complete(event); {
	case !ready || w.closing():
	case event.Op == backend.Writable:
		o.wantsRoom.Store(false)
		o.call(o.config.OnWritable)
	case w.wantsInput():
		o.call(o.config.OnReadable)
	}
	w.touch()
}

func (o *watchOwner) call(callback func(*Watcher)) {
	if err := loopio.Of(o.loop).Guard(callback, func() { callback((*Watcher)(o)) }); err != nil {
		(*Watcher)(o).closeWith(err)
	}
}

func (o *watchOwner) Stop(stage loopio.Stage) {
	switch stage {
	case loopio.StageDrain:
	case loopio.StageFinish:
		(*Watcher)(o).closeWith(ErrShutdown)
	case loopio.StageAbort:
		(*Watcher)(o).closeWith(ErrAborted)
	}
}

func (o *watchOwner) Flush() {
	if o.released {
		return // flushRequested stays set, so that nothing asks again
	}
	w := (*Watcher)(o)
	if o.flushRequested.Store(false); w.closing() {
		if o.waits.release() {
			o.free()
		}
		return
	}
	if w.wantsInput() {
		o.waits.start(backend.Readable)
	}
	if o.config.OnWritable != nil && o.wantsRoom.Load() {
		o.waits.start(backend.Writable)
	}
}

func (o *watchOwner) free() {
	o.released = true
	if onClose := o.config.OnClose; onClose != nil {
		_ = loopio.Of(o.loop).Guard(onClose, func() { onClose((*Watcher)(o), *o.cause.Load()) })
	}
	// The last close of an inotify instance or a device takes milliseconds.
	go func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		_ = o.descriptor.Close() // nothing was buffered, so nothing can be lost
		close(o.done)
	}()
}
