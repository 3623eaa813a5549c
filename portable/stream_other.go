//go:build !unix && !windows

package portable

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/fairloop/fairloop/backend"
)

// WebAssembly's sockets are channels within the process.
const hasDescriptors, canCopySockets = false, false

func newStream(conn net.Conn) (stream, error) { return newPumpedStream(conn), nil }

func newRawPoller(syscall.RawConn, bool) (pollable, error) { return nil, errors.ErrUnsupported }

func hasRawClient(syscall.RawConn) bool { return false }

func setMembership(uintptr, netip.Addr, *net.Interface, bool) error { return errors.ErrUnsupported }

func setOptions(uintptr, bool, backend.Options) error { return errors.ErrUnsupported }

// copyFile opens the file again by its name, for want of dup.
func copyFile(source syscall.Conn) (*os.File, error) {
	original := source.(*os.File)
	want, err := original.Stat()
	if err != nil {
		return nil, err
	}
	if got, err := os.Stat(original.Name()); err != nil || !os.SameFile(want, got) {
		return nil, fmt.Errorf("portable: %q no longer names the file to send: %w", original.Name(), errors.ErrUnsupported)
	}
	return os.Open(original.Name())
}
