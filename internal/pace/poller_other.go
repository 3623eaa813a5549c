//go:build !unix

package pace

// A poller does nothing where the runtime cannot wait for a pipe.
type poller struct{}

func (*poller) open() error  { return nil }
func (*poller) close() error { return nil }
func (*poller) touch()       {}
func (*poller) poll() bool   { return false }
