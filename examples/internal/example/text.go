package example

import (
	"strings"
	"unicode"
)

// Harmless replaces control characters, so that one user cannot send commands to another's terminal.
func Harmless(text []byte) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, string(text))
}
