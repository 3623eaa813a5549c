package transport

import (
	"strconv"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
)

// A Conn is most of what an idle connection costs on the Go heap.
func TestConnSize(t *testing.T) {
	if strconv.IntSize != 64 {
		t.Skip("the size is pinned for 64-bit words")
	}
	assert.EqualValues(t, 160, unsafe.Sizeof(Conn{}))
}
