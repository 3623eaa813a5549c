//go:build unix && !linux

package portable

import (
	"syscall"

	"golang.org/x/sys/unix"
)

type descriptor = int

func read(fd int, p []byte) (int, syscall.Errno) { return counted(unix.Read(fd, p)) }

func write(fd int, parts [][]byte) (int, syscall.Errno) {
	if len(parts) == 1 {
		return counted(unix.Write(fd, parts[0]))
	}
	return counted(unix.SendmsgBuffers(fd, parts, nil, nil, 0))
}

func counted(n int, err error) (int, syscall.Errno) { return max(n, 0), errnoOf(err) }

// discardReports has nothing to do, since only Linux has an error queue.
func discardReports(int) bool { return false }
