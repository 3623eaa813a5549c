package main

import "strconv"

// replies is output in the Redis protocol.
type replies []byte

func (r *replies) status(text string) { *r = append(append(append(*r, '+'), text...), "\r\n"...) }

func (r *replies) fail(text string) { *r = append(append(append(*r, '-'), text...), "\r\n"...) }

func (r *replies) integer(n int64) { r.number(':', n) }

func (r *replies) null() { r.number('$', -1) }

func (r *replies) bulk(value []byte) {
	r.number('$', int64(len(value)))
	*r = append(append(*r, value...), "\r\n"...)
}

func (r *replies) number(kind byte, n int64) {
	*r = append(strconv.AppendInt(append(*r, kind), n, 10), "\r\n"...)
}
