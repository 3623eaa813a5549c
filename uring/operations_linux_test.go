package uring

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
)

func TestSocketStaysSmall(t *testing.T) { assert.EqualValues(t, 12, unsafe.Sizeof(socket{})) }
