//go:build !windows

package looptest

func underWine() bool { return false }
