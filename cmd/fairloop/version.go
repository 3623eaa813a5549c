package main

import (
	"flag"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
)

func runVersion(args []string, stdout io.Writer) error {
	const summary = "Shows the version of fairloop, and of the Go that built it."
	if err := parseFlags(flag.NewFlagSet("version", flag.ContinueOnError), summary, args, stdout); err != nil {
		return err
	}
	// In a clone, go build derives the version from the tag or the commit.
	version := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		version = info.Main.Version
	}
	_, err := fmt.Fprintf(stdout, "fairloop %s %s %s/%s\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
