package ops

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fairloop/fairloop/backend"
)

func TestEachActiveOperationEndsOnce(t *testing.T) {
	var events Events
	var got []backend.Event
	record := func(e *backend.Event) { got = append(got, *e) }
	active := Input | Of(backend.Writable)

	events.End(record, &active, backend.Readable, 7, 0)
	events.EndLater(&active, backend.Writable, 7, syscall.EBADF)
	events.CancelAll(&active, 7)
	events.CancelAll(&active, 7)
	assert.Zero(t, active)
	assert.Equal(t, 2, events.Deferred())
	events.DeliverDeferred(record)
	assert.Equal(t, []backend.Event{
		{Slot: 7, Op: backend.Readable},
		{Slot: 7, Op: backend.Writable, Err: syscall.EBADF},
		{Slot: 7, Op: backend.Receive, Err: syscall.ECANCELED},
	}, got)
}
