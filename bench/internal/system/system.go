// Package system starts, pins and observes processes.
package system

import "os/exec"

// Spawn starts a program from a contestant's process, on the same cores and for
// no longer than that process lives.
func Spawn(cmd *exec.Cmd) error { return StartPinned(cmd, nil) }
