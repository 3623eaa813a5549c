//go:build unix

package websocket

import (
	"errors"
	"net"
	"os"
	"syscall"
)

func connectedPair() (a, b net.Conn, err error) {
	syscall.ForkLock.RLock() // not every system can set close-on-exec in the same call
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	first, second := os.NewFile(uintptr(fds[0]), "relay"), os.NewFile(uintptr(fds[1]), "relay")
	defer first.Close()
	defer second.Close()
	if a, err = net.FileConn(first); err != nil {
		return nil, nil, err
	}
	if b, err = net.FileConn(second); err != nil {
		return nil, nil, errors.Join(err, a.Close())
	}
	return a, b, nil
}
