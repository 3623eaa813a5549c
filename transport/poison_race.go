//go:build race

package transport

// poison spoils input that its handler may no longer use, so that a test which
// keeps the slice fails at once rather than now and then.
func poison(data []byte) {
	for n := copy(data, "\xdb"); n < len(data); {
		n += copy(data[n:], data[:n])
	}
}
