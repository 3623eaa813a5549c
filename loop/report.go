package loop

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/fairloop/fairloop/internal/loopio"
)

var errGoexit = errors.New("loop: a callback called runtime.Goexit, as t.FailNow does; the loop is aborted")

// A PanicError is a recovered panic.
type PanicError struct {
	Value any
	Stack []byte
}

// Error describes the panic, without its stack. It is goroutine-safe.
func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// Unwrap returns the panic's value if that is an error. It is goroutine-safe.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// A SlowReport tells which code held the loop past Config.SlowThreshold.
type SlowReport struct {
	Loop     string
	Duration time.Duration
	// Code names a function, with its file and line, or a handler's type. It has
	// several entries when tasks that had been quick were timed together.
	Code []string
}

// guard runs a function of the user's that has no connection to close.
func (l *Loop) guard(fn func()) { _ = loopio.Of(l).Guard(fn, fn) }

// reportPanic is called while the panic unwinds, so that it sees the right stack.
func (l *Loop) reportPanic(value any) error {
	if value == nil {
		value, l.exiting = errGoexit, true
	}
	err := &PanicError{Value: value, Stack: debug.Stack()}
	if l.config.OnPanic != nil {
		l.callHook(func() { l.config.OnPanic(err) })
	} else {
		l.logPanic(err)
	}
	return err
}

// abortAfterGoexit is deferred on the loop's goroutine. Nothing can stop a Goexit, and
// a ring works on no other thread, so the loop shuts down from inside it.
func (l *Loop) abortAfterGoexit() {
	if !l.exiting || l.State() == Terminated {
		return
	}
	l.exiting = false
	defer l.abortAfterGoexit()
	r := &l.runner
	if r.timer = noTimer; r.inJob {
		r.endJob(false)
	}
	for r.next < r.size {
		l.runUntilPanic()
	}
	l.shutdown.aborted.Store(true)
	_ = l.Shutdown(context.Background()) // on the loop it only begins
	l.run()
}

func (l *Loop) logPanic(err *PanicError) {
	l.config.Logger.Error("recovered a panic", "panic", err.Value, "stack", string(err.Stack))
}

func (l *Loop) reportSlow(elapsed time.Duration, suspects ...any) {
	report := SlowReport{Loop: l.Name(), Duration: elapsed}
	for _, code := range suspects {
		if name := describe(code); !slices.Contains(report.Code, name) {
			report.Code = append(report.Code, name)
		}
	}
	if l.config.OnSlow != nil {
		l.callHook(func() { l.config.OnSlow(report) })
	} else {
		l.config.Logger.Warn("a callback held the loop", "duration", elapsed, "code", report.Code)
	}
	l.tick() // so that the report is not blamed on the next callback
}

// callHook only logs a hook's own panic, which it could otherwise repeat forever.
func (l *Loop) callHook(hook func()) {
	defer func() {
		if value := recover(); value != nil {
			l.logPanic(&PanicError{Value: value, Stack: debug.Stack()})
		}
	}()
	hook()
}

func describe(code any) string {
	if wrapper, ok := code.(interface{ Unwrap() any }); ok {
		return describe(wrapper.Unwrap())
	}
	if value := reflect.ValueOf(code); value.Kind() == reflect.Func {
		if fn := runtime.FuncForPC(value.Pointer()); fn != nil {
			file, line := fn.FileLine(value.Pointer())
			return fmt.Sprintf("%s (%s:%d)", fn.Name(), file, line)
		}
	}
	return fmt.Sprintf("%T", code)
}
