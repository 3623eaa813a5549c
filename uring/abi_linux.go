package uring

// This file mirrors the parts of <linux/io_uring.h> that the backend uses. Its structs
// go to the kernel through package unsafe, which is sound while their layouts are the
// kernel's. A test under the giouring tag compares them with that library's.

// sqe is struct io_uring_sqe.
type sqe struct {
	opcode   uint8
	flags    uint8
	ioprio   uint16
	fd       int32
	_        uint64 // off
	addr     uint64
	len      uint32
	opFlags  uint32
	userData uint64
	_        uint32 // buffer group 0, and personality
	optlen   uint32
	_        [16]byte
}

// cqe is struct io_uring_cqe.
type cqe struct {
	userData uint64
	res      int32
	flags    uint32
}

// params is struct io_uring_params.
type params struct {
	sqEntries, cqEntries, flags uint32
	_                           [2]uint32
	features                    uint32
	_                           [4]uint32
	sq                          sqOffsets
	cq                          cqOffsets
}

type sqOffsets struct {
	head, tail, _, _, flags, _, array uint32
	_                                 [3]uint32
}

type cqOffsets struct {
	head, tail, _, _, _, cqes uint32
	_                         [4]uint32
}

// waitArg is struct io_uring_getevents_arg.
type waitArg struct {
	_        [2]uint64
	timespec uint64
}

// timespec is struct __kernel_timespec.
type timespec struct{ sec, nsec int64 }

// providedBuffer is struct io_uring_buf. The ring's tail overlays the last field
// of its first entry.
type providedBuffer struct {
	addr uint64
	len  uint32
	id   uint16
	_    uint16
}

// bufferRegistration is struct io_uring_buf_reg.
type bufferRegistration struct {
	addr    uint64
	entries uint32
	_       [28]byte // buffer group 0 and more
}

const (
	opPollAdd     = 6
	opSendmsg     = 9
	opAsyncCancel = 14
	opSend        = 26
	opRecv        = 27

	setupSubmitAll    = 1 << 7
	setupTaskrunFlag  = 1 << 9
	setupSingleIssuer = 1 << 12
	setupDeferTaskrun = 1 << 13

	featSingleMmap = 1 << 0
	featNoDrop     = 1 << 1
	featFastPoll   = 1 << 5
	featExtArg     = 1 << 8
	featCQESkip    = 1 << 11
	featNoIOWait   = 1 << 17

	enterGetEvents = 1 << 0
	enterExtArg    = 1 << 3
	enterNoIOWait  = 1 << 7

	sqOverflow = 1 << 1
	sqTaskrun  = 1 << 2

	sqeBufferSelect = 1 << 5
	sqeSkipSuccess  = 1 << 6

	pollMultishot = 1 << 0
	recvMultishot = 1 << 1

	cqeBuffer      = 1 << 0
	cqeMore        = 1 << 1
	cqeBufferShift = 16

	registerBufferRing = 22
)
