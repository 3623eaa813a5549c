package portable

import (
	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/sys"
)

type descriptor = int

func setOptions(fd uintptr, tcp bool, o backend.Options) error {
	return sys.Configure(int32(fd), tcp, o)
}

func unacknowledged(fd int) int { return sys.Unacknowledged(int32(fd)) }
