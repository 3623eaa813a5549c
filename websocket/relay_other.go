//go:build !unix

package websocket

import (
	"errors"
	"net"
)

// connectedPair goes through loopback, where there is no socketpair.
func connectedPair() (a, b net.Conn, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	if a, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		return nil, nil, err
	}
	for {
		if b, err = listener.Accept(); err != nil {
			return nil, nil, errors.Join(err, a.Close())
		}
		if b.RemoteAddr().String() == a.LocalAddr().String() {
			return a, b, nil
		}
		_ = b.Close() // another process got in first
	}
}
