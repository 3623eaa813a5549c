package table

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEntriesStayInPlaceAsItGrows(t *testing.T) {
	var table Table[uint32]
	first := table.At(0)
	assert.Zero(t, *table.At(3 * pageSize))
	assert.EqualValues(t, 3*pageSize+1, table.Len())
	for i := range table.Len() {
		*table.At(i) = i + 1
	}
	assert.Same(t, first, table.At(0))
	for i := range table.Len() {
		assert.Equal(t, i+1, *table.At(i))
	}
}
