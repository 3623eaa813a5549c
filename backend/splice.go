package backend

import "syscall"

// A Splicer is a [Network] that can move bytes between its TCP streams without copying them.
// That is optional. Its backends serve [Readable] for those streams.
type Splicer interface {
	// NewPipe is goroutine-safe. If it fails, the bytes are copied.
	NewPipe() (Pipe, error)
}

// A Pipe holds bytes on their way from one stream to another. Its streams are non-blocking, and
// its methods never wait. They are not goroutine-safe.
type Pipe interface {
	// Fill moves up to size bytes from a stream into the empty pipe. If it moves none,
	// with EAGAIN or no error, only a [Receive] can tell whether the stream has ended.
	Fill(fd int32, size int) (int, syscall.Errno)
	// Drain moves up to size bytes to a stream, and reports as [Network.SendNow] does.
	Drain(fd int32, size int) (int, syscall.Errno)
	// Take fills p with bytes that the pipe has.
	Take(p []byte) error
	// Close drops what the pipe holds.
	Close()
}
