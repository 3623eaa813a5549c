//go:build !race

// Package race tells whether the race detector is built in.
package race

// Enabled is true under the race detector.
const Enabled = false
