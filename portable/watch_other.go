//go:build !unix

package portable

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"

	"github.com/fairloop/fairloop/backend"
)

func (*network) Watch(syscall.RawConn) (backend.Descriptor, error) {
	return nil, fmt.Errorf("portable: %s cannot poll a descriptor: %w", runtime.GOOS, errors.ErrUnsupported)
}
