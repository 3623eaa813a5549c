package buffer

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARoundEndsAfterMuchInputOrOneLargeRead(t *testing.T) {
	for size, want := range map[int]int{1 << 10: 256, soleRead - 1: 9, soleRead: 1, MaxRead: 1} {
		reads := 0
		for intake := new(Intake); !intake.Full(); intake.Add(size) {
			reads++
		}
		assert.Equal(t, want, reads, "reads of %d bytes", size)
	}
}
