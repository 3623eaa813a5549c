//go:build giouring

package uring

import (
	"cmp"
	"reflect"
	"strings"
	"testing"

	"github.com/pawelgaczynski/giouring"
	"github.com/stretchr/testify/assert"
)

func TestLayoutsMatchGiouring(t *testing.T) {
	for _, c := range []struct {
		ours, theirs any
		names        map[string]string // of the fields that are not merely capitalized differently
	}{
		{sqe{}, giouring.SubmissionQueueEntry{}, map[string]string{"opFlags": "OpcodeFlags", "optlen": "SpliceFdIn"}},
		{cqe{}, giouring.CompletionQueueEvent{}, nil},
		{params{}, giouring.Params{}, map[string]string{"sq": "sqOff", "cq": "cqOff"}},
		{sqOffsets{}, giouring.SQRingOffsets{}, nil},
		{cqOffsets{}, giouring.CQRingOffsets{}, nil},
		{waitArg{}, giouring.GetEventsArg{}, map[string]string{"timespec": "ts"}},
		{providedBuffer{}, giouring.BufAndRing{}, map[string]string{"id": "Bid"}},
		{bufferRegistration{}, giouring.BufReg{}, map[string]string{"addr": "RingAddr", "entries": "RingEntries"}},
	} {
		ours, theirs := reflect.TypeOf(c.ours), reflect.TypeOf(c.theirs)
		assert.Equal(t, theirs.Size(), ours.Size(), ours)
		for field := range ours.Fields() {
			if field.Name == "_" {
				continue
			}
			twin, found := theirs.FieldByNameFunc(func(name string) bool {
				return strings.EqualFold(name, cmp.Or(c.names[field.Name], field.Name))
			})
			if assert.True(t, found, "%v.%s", ours, field.Name) {
				assert.Equal(t, twin.Offset, field.Offset, "offset of %v.%s", ours, field.Name)
				assert.Equal(t, twin.Type.Size(), field.Type.Size(), "size of %v.%s", ours, field.Name)
			}
		}
	}
}

// The constants for NO_IOWAIT are newer than giouring.
func TestConstantsMatchGiouring(t *testing.T) {
	for name, pair := range map[string][2]uint32{
		"opPollAdd":          {opPollAdd, uint32(giouring.OpPollAdd)},
		"opSendmsg":          {opSendmsg, uint32(giouring.OpSendmsg)},
		"opAsyncCancel":      {opAsyncCancel, uint32(giouring.OpAsyncCancel)},
		"opSend":             {opSend, uint32(giouring.OpSend)},
		"opRecv":             {opRecv, uint32(giouring.OpRecv)},
		"setupSubmitAll":     {setupSubmitAll, giouring.SetupSubmitAll},
		"setupTaskrunFlag":   {setupTaskrunFlag, giouring.SetupTaskrunFlag},
		"setupSingleIssuer":  {setupSingleIssuer, giouring.SetupSingleIssuer},
		"setupDeferTaskrun":  {setupDeferTaskrun, giouring.SetupDeferTaskrun},
		"featSingleMmap":     {featSingleMmap, giouring.FeatSingleMMap},
		"featNoDrop":         {featNoDrop, giouring.FeatNoDrop},
		"featFastPoll":       {featFastPoll, giouring.FeatFastPoll},
		"featExtArg":         {featExtArg, giouring.FeatExtArg},
		"featCQESkip":        {featCQESkip, giouring.FeatCQESkip},
		"enterGetEvents":     {enterGetEvents, giouring.EnterGetEvents},
		"enterExtArg":        {enterExtArg, giouring.EnterExtArg},
		"sqOverflow":         {sqOverflow, giouring.SQCQOverflow},
		"sqTaskrun":          {sqTaskrun, giouring.SQTaskrun},
		"sqeBufferSelect":    {sqeBufferSelect, uint32(giouring.SqeBufferSelect)},
		"sqeSkipSuccess":     {sqeSkipSuccess, uint32(giouring.SqeCQESkipSuccess)},
		"pollMultishot":      {pollMultishot, giouring.PollAddMulti},
		"recvMultishot":      {recvMultishot, uint32(giouring.RecvMultishot)},
		"cqeBuffer":          {cqeBuffer, giouring.CQEFBuffer},
		"cqeMore":            {cqeMore, giouring.CQEFMore},
		"cqeBufferShift":     {cqeBufferShift, giouring.CQEBufferShift},
		"registerBufferRing": {registerBufferRing, giouring.RegisterPbufRing},
	} {
		assert.Equal(t, pair[1], pair[0], name)
	}
}
