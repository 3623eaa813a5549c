// Package planted tests the conformance suite itself. Its test builds a copy of
// the module with faults planted in it, through the go command's -overlay flag,
// and checks that the suite catches each one.
//
// The same copy has a hook before every atomic operation of the task queue and the
// wakeup handshake, which lets the tests tagged "instrumented" explore their
// interleavings. None of this is in the code that ships.
package planted
