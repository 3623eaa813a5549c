// Package looprules tests a loop: its rounds, timers, wakeups and shutdown,
// rule by rule and against a sequential model.
package looprules
