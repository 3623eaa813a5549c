package tlsbuffer

import (
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheBuffersAreFound(t *testing.T) {
	c := new(tls.Conn)
	assert.Same(t, records(c), records(c))
	assert.Same(t, messages(c), messages(c))
	assert.NotSame(t, records(c), messages(c))
}

func TestPartOfARecordStays(t *testing.T) {
	var loan Loan
	c := new(tls.Conn)
	assert.Zero(t, loan.Settle(c))
	loan.Lend(c, 100)
	records(c).WriteString("part")
	assert.Positive(t, loan.Settle(c))
	loan.Lend(c, 100)
	assert.Equal(t, "part", string(records(c).Next(4)))
	assert.Zero(t, loan.Settle(c))
}
