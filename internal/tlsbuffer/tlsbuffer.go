// Package tlsbuffer keeps an idle TLS connection from holding a buffer.
//
// crypto/tls reads into a bytes.Buffer that never shrinks, so one large record costs a
// connection 44 KB for life. It has no call to change that. This package swaps the buffer
// while it is empty, which the connection cannot tell from not swapping it.
package tlsbuffer

import (
	"bytes"
	"crypto/tls"
	"reflect"
	"unsafe"

	"github.com/fairloop/fairloop/internal/buffer"
)

// largestLoan holds a whole record beside the start of the next.
const largestLoan = 32 << 10

var records, messages = find("rawInput"), find("hand")

// find returns a way to one of a connection's buffers. Should a release of Go rename it,
// connections only take more memory, and this package's test fails.
func find(name string) func(*tls.Conn) *bytes.Buffer {
	field, found := reflect.TypeFor[tls.Conn]().FieldByName(name)
	if !found || len(field.Index) != 1 || field.Type != reflect.TypeFor[bytes.Buffer]() {
		return func(*tls.Conn) *bytes.Buffer { return new(bytes.Buffer) }
	}
	return func(c *tls.Conn) *bytes.Buffer { return (*bytes.Buffer)(unsafe.Add(unsafe.Pointer(c), field.Offset)) }
}

// A Loan is pooled memory that one connection reads into. The zero value has lent nothing.
// It is for the goroutine that reads from the connection, between its reads.
type Loan struct {
	block   *buffer.Block
	settled bool // the connection points into no buffer
}

// Lend gives c memory for reading size more bytes, unless it still has some.
func (l *Loan) Lend(c *tls.Conn, size int) {
	if l.settled {
		l.block, l.settled = buffer.Get(min(size+2*bytes.MinRead, largestLoan)), false
		*records(c) = *bytes.NewBuffer(l.block.Bytes)
	}
}

// Settle takes c's buffers away, unless they hold part of a record or of a message, and
// returns the size of those that stay. The last Read must have failed for lack of input.
func (l *Loan) Settle(c *tls.Conn) (held int) {
	if b := messages(c); b.Len() == 0 {
		*b = bytes.Buffer{}
	}
	if records(c).Len() == 0 {
		l.End(c)
	}
	held = records(c).Cap() + messages(c).Cap()
	if l.block != nil && cap(l.block.Bytes) != records(c).Cap() {
		held += cap(l.block.Bytes) // it has been outgrown
	}
	return held
}

// End takes the memory back, with any input that c has yet to return.
func (l *Loan) End(c *tls.Conn) {
	*records(c) = bytes.Buffer{}
	if l.block != nil {
		l.block.Release()
	}
	*l = Loan{settled: true}
}
