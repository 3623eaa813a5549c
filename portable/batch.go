package portable

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/buffer"
)

const (
	datagramBatch = 32
	maxDatagram   = 64 << 10
	// callPatience bounds a call on a socket that was ready a moment ago.
	callPatience = 10 * time.Millisecond
)

type datagramReader interface {
	ReadFrom(p []byte) (int, net.Addr, error)
	SetReadDeadline(time.Time) error
}

// A netBatcher moves datagrams one by one, through package net's calls.
type netBatcher struct {
	poller    pollable
	reader    datagramReader
	conn      net.PacketConn
	local     netip.Addr
	connected bool

	slab     *buffer.Block // a batch's data, with room for the largest datagram at each read
	received []backend.Datagram
	failure  syscall.Errno // that ended the last batch
}

func (b *netBatcher) Receive() ([]backend.Datagram, syscall.Errno) {
	if b.received = b.received[:0]; b.failure == 0 {
		b.failure = b.read()
	}
	errno := b.failure
	if len(b.received) == 0 || errno == syscall.EAGAIN {
		b.failure = 0
	}
	if len(b.received) == 0 {
		return nil, errno
	}
	return b.received, 0
}

func (b *netBatcher) read() syscall.Errno {
	if b.slab == nil {
		b.slab = buffer.Get(2 * maxDatagram)
	}
	// A deadline fails only on a closed socket, as the read then does.
	_ = b.reader.SetReadDeadline(time.Now().Add(callPatience))
	defer func() { _ = b.reader.SetReadDeadline(time.Time{}) }()
	for room := b.slab.Bytes[:cap(b.slab.Bytes)]; len(b.received) < datagramBatch && len(room) >= maxDatagram; {
		if !b.poller.Ready(false) {
			return syscall.EAGAIN
		}
		n, from, err := b.reader.ReadFrom(room)
		if err != nil {
			return datagramErrno(err)
		}
		b.received, room = append(b.received, backend.Datagram{Data: room[:n:n], Peer: udpAddrPort(from), Destination: b.local}), room[n:]
	}
	return 0
}

// Send sends one datagram, since an error behind it would be lost or have to be kept.
func (b *netBatcher) Send(datagrams []backend.Datagram) (int, syscall.Errno) {
	if !b.poller.Ready(true) {
		return 0, syscall.EAGAIN
	}
	_ = b.conn.SetWriteDeadline(time.Now().Add(callPatience)) // it fails only as the write does
	defer func() { _ = b.conn.SetWriteDeadline(time.Time{}) }()
	var err error
	if d := datagrams[0]; b.connected {
		_, err = b.conn.(net.Conn).Write(d.Data)
	} else {
		_, err = b.conn.WriteTo(d.Data, net.UDPAddrFromAddrPort(d.Peer))
	}
	if err != nil {
		return 0, datagramErrno(err)
	}
	return 1, 0
}

func (b *netBatcher) Recycle() {
	if clear(b.received); b.slab != nil {
		b.slab.Release()
		b.slab = nil
	}
}

func datagramErrno(err error) syscall.Errno {
	if _, wrongFamily := errors.AsType[*net.AddrError](err); wrongFamily {
		return syscall.EAFNOSUPPORT
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return syscall.EAGAIN
	}
	return errnoOf(err)
}
