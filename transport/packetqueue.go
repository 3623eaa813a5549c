package transport

import (
	"net/netip"
	"unsafe"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/buffer"
)

const (
	// datagramOverhead is charged for each queued datagram, so that empty ones are
	// bounded too.
	datagramOverhead = int(unsafe.Sizeof(backend.Datagram{}))
	datagramBlock    = 64 << 10
	// keptDatagrams is the longest list that an idle socket holds on to.
	keptDatagrams = 1024
)

// datagrams are copies waiting to be sent.
type datagrams struct {
	list   []backend.Datagram
	blocks []*buffer.Block
	size   int
}

func (d *datagrams) add(p []byte, source netip.Addr, to netip.AddrPort) {
	if n := len(d.blocks); n == 0 || len(p) > datagramBlock-len(d.blocks[n-1].Bytes) {
		d.blocks = append(d.blocks, buffer.Get(datagramBlock))
	}
	block := d.blocks[len(d.blocks)-1]
	block.Bytes = append(block.Bytes, p...)
	d.list = append(d.list, backend.Datagram{Data: block.Bytes[len(block.Bytes)-len(p):], Peer: to, Source: source})
	d.size += len(p) + datagramOverhead
}

func (d *datagrams) reset() {
	for _, block := range d.blocks {
		block.Release()
	}
	clear(d.list)
	clear(d.blocks)
	if len(d.list) > keptDatagrams {
		d.list = nil
	}
	*d = datagrams{list: d.list[:0], blocks: d.blocks[:0]}
}
