package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// parseAll gives a parser the stream step bytes at a time.
func parseAll(stream []byte, step int) (commands []string, err error) {
	var p parser
	for start, end := 0, 0; end < len(stream); {
		for end = min(end+step, len(stream)); ; {
			args, size, err := p.parse(stream[start:end], nil)
			if err != nil {
				return commands, err
			}
			if size == 0 {
				break
			}
			commands, start = append(commands, fmt.Sprintf("%q", args)), start+size
		}
	}
	return commands, nil
}

var streams = []struct {
	text     string
	commands []string
	err      error
}{
	{text: "*2\r\n$3\r\nGET\r\n$2\r\n\r\n\r\n*0\r\n*1\r\n$0\r\n\r\n", commands: []string{`["GET" "\r\n"]`, `[]`, `[""]`}},
	{text: " set\tk  v\r\n\nping\n*1\r\n$4\r\nPI", commands: []string{`["set" "k" "v"]`, `[]`, `["ping"]`}},
	{text: "*-1\r\n", err: errArrayLength},
	{text: "*\r\n", err: errArrayLength},
	{text: "*1\rx", err: errArrayLength},
	{text: "*4097", err: errArrayLength},
	{text: "*00000000000", err: errArrayLength},
	{text: "*1\r\n:1\r\n", err: errNotBulk},
	{text: "*1\r\n$16777216", err: errBulkLength},
	{text: "*1\r\n$1\r\nabc", err: errBulkLength},
	{text: strings.Repeat("x", maxInline+1), err: errInline},
}

func TestParse(t *testing.T) {
	for _, stream := range streams {
		for _, step := range []int{1, 3, len(stream.text)} {
			commands, err := parseAll([]byte(stream.text), step)
			assert.Equal(t, stream.commands, commands, "%.40q by %d", stream.text, step)
			assert.Equal(t, stream.err, err, "%.40q by %d", stream.text, step)
		}
	}
}

func TestParserDoesNotStartOver(t *testing.T) {
	var p parser
	_, _, err := p.parse([]byte("*3\r\n$1\r\na\r\n"), nil)
	require.NoError(t, err)
	// A parser that read the first word again would trip over it.
	_, _, err = p.parse([]byte("*3\r\n???????$1\r\nb\r\n"), nil)
	assert.NoError(t, err)
}

func FuzzParse(f *testing.F) {
	for _, stream := range streams[:len(streams)-1] {
		f.Add([]byte(stream.text), uint8(0))
	}
	f.Fuzz(func(t *testing.T, stream []byte, step uint8) {
		whole, wholeErr := parseAll(stream, len(stream))
		split, splitErr := parseAll(stream, int(step)+1)
		require.Equal(t, whole, split)
		require.Equal(t, wholeErr, splitErr)
	})
}
