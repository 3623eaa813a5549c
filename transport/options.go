package transport

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/loop"
)

// Options are the limits and timeouts of a connection. A zero field means its
// default.
type Options struct {
	// A connection stops being writable when its unsent output passes
	// HighWatermark (256 KiB), until that falls to LowWatermark (half of it).
	HighWatermark, LowWatermark int
	// KeepReading lets an accepted connection go on reading while it is not
	// writable, as dialled and linked ones do.
	KeepReading bool
	// MaxOutput and MaxInput cap unsent output and unconsumed input, at 64 MiB
	// each. Past either, the connection closes.
	MaxOutput, MaxInput int

	// ReadTimeout closes a connection that has received nothing for this long, not
	// counting pauses. The default is none.
	ReadTimeout time.Duration
	// WriteTimeout closes a connection whose peer has taken none of its waiting
	// output for this long. The default is ten minutes, but only while that output
	// keeps this or a linked connection paused. A negative value is none.
	WriteTimeout time.Duration
	// IdleTimeout closes a connection without traffic either way for this long, not
	// counting pauses, or tells an [IdleHandler]. The default is none.
	IdleTimeout time.Duration
	// ReadIdle tells a [ReadIdleHandler] each time this long passes without input, not
	// counting pauses. WriteIdle tells a [WriteIdleHandler] each time it passes without
	// output. Neither closes the connection. The default is none.
	ReadIdle, WriteIdle time.Duration
	// CloseTimeout ends a close whose peer has taken no output for this long. The
	// default is ten minutes.
	CloseTimeout time.Duration
	// HandshakeTimeout bounds a TLS handshake, not counting its waits behind
	// Config.MaxHandshakes, and a [Preface]. The default is 10 s.
	HandshakeTimeout time.Duration

	Socket SocketOptions
}

// SocketOptions are set on the socket itself. A zero field means its default.
type SocketOptions struct {
	// Nagle turns TCP_NODELAY off.
	Nagle bool
	// KeepAlive is the idle time before TCP keep-alive probes, and between them.
	// The default is 15 s; a negative value is off.
	KeepAlive time.Duration
	// UserTimeout is TCP_USER_TIMEOUT: how long sent data may stay unacknowledged.
	UserTimeout time.Duration
	// ReceiveBuffer and SendBuffer are SO_RCVBUF and SO_SNDBUF. By default the
	// kernel tunes them.
	ReceiveBuffer, SendBuffer int
	// Control sets any other option, before the socket is bound or connected, unless
	// it comes from Serve or Adopt. Accepted TCP connections inherit from their listener.
	// It need not run on a loop.
	Control func(fd uintptr) error
}

// Check returns the error that a listen or a dial with these options would, for code that keeps
// them for later. It is goroutine-safe.
func (o Options) Check() error { return o.complete() }

func (o *Options) complete() error {
	o.HighWatermark = cmp.Or(o.HighWatermark, 256<<10)
	o.LowWatermark = cmp.Or(o.LowWatermark, o.HighWatermark/2)
	o.MaxOutput, o.MaxInput = cmp.Or(o.MaxOutput, 64<<20), cmp.Or(o.MaxInput, 64<<20)
	o.CloseTimeout = cmp.Or(o.CloseTimeout, stallLimit)
	o.HandshakeTimeout = cmp.Or(o.HandshakeTimeout, 10*time.Second)
	if o.LowWatermark > o.HighWatermark {
		return fmt.Errorf("transport: LowWatermark %d is above HighWatermark %d", o.LowWatermark, o.HighWatermark)
	}
	return cmp.Or(
		notNegative("HighWatermark", o.HighWatermark), notNegative("LowWatermark", o.LowWatermark),
		notNegative("MaxOutput", o.MaxOutput), notNegative("MaxInput", o.MaxInput),
		notNegative("ReadTimeout", o.ReadTimeout), notNegative("IdleTimeout", o.IdleTimeout),
		notNegative("CloseTimeout", o.CloseTimeout), notNegative("HandshakeTimeout", o.HandshakeTimeout),
		notNegative("ReadIdle", o.ReadIdle), notNegative("WriteIdle", o.WriteIdle),
		o.Socket.check(),
	)
}

func (o *SocketOptions) check() error {
	return cmp.Or(notNegative("UserTimeout", o.UserTimeout), notNegative("ReceiveBuffer", o.ReceiveBuffer), notNegative("SendBuffer", o.SendBuffer))
}

func notNegative[T ~int | ~int64](name string, value T) error {
	if value < 0 {
		return fmt.Errorf("transport: %s is negative (%v)", name, value)
	}
	return nil
}

// forBackend fills in the defaults.
func (o *SocketOptions) forBackend(reusePort bool) backend.Options {
	return backend.Options{
		NoDelay: !o.Nagle, ReusePort: reusePort,
		KeepAlive: max(cmp.Or(o.KeepAlive, 15*time.Second), 0), UserTimeout: o.UserTimeout,
		ReceiveBuffer: o.ReceiveBuffer, SendBuffer: o.SendBuffer, Control: guarded(o.Control),
	}
}

// guarded turns a panic in a Control function, which runs on a goroutine of ours or of package
// net, into its error.
func guarded(control func(fd uintptr) error) func(fd uintptr) error {
	if control == nil {
		return nil
	}
	return func(fd uintptr) (err error) {
		defer func() {
			if value := recover(); value != nil {
				err = &loop.PanicError{Value: value, Stack: debug.Stack()}
			}
		}()
		return control(fd)
	}
}
