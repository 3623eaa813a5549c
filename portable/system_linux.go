package portable

import (
	"sync"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/sys"
)

type descriptor = int

func read(fd int, p []byte) (int, syscall.Errno) { return sys.Receive(int32(fd), p) }

var vectors = sync.Pool{New: func() any { return new(sys.Vector) }}

func write(fd int, parts [][]byte) (int, syscall.Errno) {
	scratch := vectors.Get().(*sys.Vector)
	defer vectors.Put(scratch)
	return sys.Send(int32(fd), parts, scratch)
}

func discardReports(fd int) bool { return sys.DiscardReports(int32(fd)) }

func setOptions(fd uintptr, tcp bool, o backend.Options) error {
	return sys.Configure(int32(fd), tcp, o)
}

func unacknowledged(fd int) int { return sys.Unacknowledged(int32(fd)) }
