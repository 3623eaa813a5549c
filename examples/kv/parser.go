package main

import (
	"bytes"
	"errors"

	"github.com/fairloop/fairloop/codec"
)

const (
	maxArgs    = 4096
	maxCommand = 16 << 20
	maxInline  = 64 << 10
	maxDigits  = 10
)

var (
	errArrayLength = errors.New("invalid multibulk length")
	errBulkLength  = errors.New("invalid bulk length")
	errNotBulk     = errors.New("expected a bulk string")
	errInline      = errors.New("too big inline request")
)

// A parser reads one connection's commands: arrays of bulk strings, or inline words
// on a line. It keeps its place in an incomplete one, so that its work is linear
// however the bytes arrive.
type parser struct {
	checked int // bytes of the command
	missing int // bulk strings after those
}

// parse appends the words of the command at the start of data to args, as parts of
// data, and returns its size. That is zero if it is incomplete or bad.
func (p *parser) parse(data []byte, args [][]byte) (_ [][]byte, size int, err error) {
	switch resumed := p.checked > 0; {
	case len(data) == 0:
		return args, 0, nil
	case data[0] != '*':
		return p.inline(data, args)
	case resumed:
		// The input may have moved since, so the words are collected in a second pass.
		if _, size, err = p.array(data, args); size == 0 {
			return args, 0, err
		}
	}
	return p.array(data, args)
}

func (p *parser) inline(data []byte, args [][]byte) ([][]byte, int, error) {
	line, size, err := codec.Line{MaxFrame: maxInline}.Decode(data, p.checked)
	if err != nil {
		return args, 0, errInline
	}
	if p.checked = 0; size == 0 {
		p.checked = len(data)
	}
	for word := range bytes.FieldsFuncSeq(line, func(r rune) bool { return r == ' ' || r == '\t' }) {
		args = append(args, word)
	}
	return args, size, nil
}

func (p *parser) array(data []byte, args [][]byte) ([][]byte, int, error) {
	if p.checked == 0 {
		count, size, ok := header(data, maxArgs)
		if !ok {
			return args, 0, errArrayLength
		}
		p.checked, p.missing = size, count
	}
	for ; p.missing > 0; p.missing-- {
		word, size, err := bulk(data[p.checked:], maxCommand-p.checked)
		if size == 0 {
			return args, 0, err
		}
		args = append(args, word)
		p.checked += size
	}
	size := p.checked
	p.checked = 0
	return args, size, nil
}

// bulk reads a string such as "$2\r\nhi\r\n". The size is zero if it is incomplete.
func bulk(data []byte, limit int) (word []byte, size int, err error) {
	if len(data) > 0 && data[0] != '$' {
		return nil, 0, errNotBulk
	}
	length, start, ok := header(data, limit)
	switch end := start + length; {
	case !ok:
		return nil, 0, errBulkLength
	case start == 0 || len(data) < end+2:
		return nil, 0, nil
	case data[end] != '\r' || data[end+1] != '\n':
		return nil, 0, errBulkLength
	default:
		return data[start:end], end + 2, nil
	}
}

// header reads a line such as "*3\r\n". The size is zero if it is incomplete.
func header(data []byte, limit int) (n, size int, ok bool) {
	for i := 1; i < len(data); i++ {
		switch b := data[i]; {
		case b == '\r' && i > 1 && i+1 == len(data):
			return 0, 0, true
		case b == '\r' && i > 1:
			return n, i + 2, data[i+1] == '\n'
		case b < '0' || b > '9' || i > maxDigits:
			return 0, 0, false
		default:
			if n = 10*n + int(b-'0'); n > limit {
				return 0, 0, false
			}
		}
	}
	return 0, 0, true
}
