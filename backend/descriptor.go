package backend

// A Descriptor is a handle on something that is not a socket of this package, such as a
// pipe. A backend takes it as a Lent [Socket], for Readable and Writable. One goroutine at
// a time calls its methods.
type Descriptor interface {
	// FD returns the value for [Socket.FD].
	FD() int32
	// Read and Write do not wait, but fail with EAGAIN. Read returns io.EOF at the end.
	Read(p []byte) (int, error)
	Write(p []byte) (int, error)
	// Close leaves the original open. It may wait.
	Close() error
}
