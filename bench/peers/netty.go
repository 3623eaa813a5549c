//go:build linux

package main

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

//go:embed netty/*.java
var nettySources embed.FS

// nettyJars are where Debian's libnetty-java puts them.
func nettyJars() (jars []string) {
	for _, name := range []string{"netty-common", "netty-buffer", "netty-resolver", "netty-transport", "netty-codec", "jctools-core"} {
		jars = append(jars, "/usr/share/java/"+name+".jar")
	}
	return jars
}

func nettyContestant() contestant.Contestant {
	return contestant.Contestant{
		Name: "netty",
		Kinds: contestant.Serving(nil,
			workload.Echo, workload.UDPEcho, workload.Churn, workload.Flood, workload.Stream, workload.Framed, workload.Broadcast,
			workload.Execute, workload.Submit, workload.Call, workload.Timers, workload.TimerReset, workload.TimerLate),
		Command: nettyCommand,
		WarmUp:  4 * time.Second,
		Version: nettyVersion,
	}
}

func nettyVersion(ctx context.Context) string {
	// Debian links each jar to or from a name that has the version.
	jars, _ := filepath.Glob(strings.TrimSuffix(nettyJars()[0], ".jar") + "-[0-9]*") // the pattern is well formed
	netty := cmp.Or(versionNumber.FindString(strings.Join(jars, " ")), "of an unknown version")
	return fmt.Sprintf("Netty %s with the NIO transport, on Java %s", netty, version(ctx, "java", "-version"))
}

func nettyCommand(job workload.Job) []string {
	command := []string{
		"java", "-cp", strings.Join(append(nettyJars(), filepath.Join(job.Dir, "netty")), ":"),
		"-Xlog:disable", "-XX:+UseParallelGC", "-Xms1g", "-Xmx2g",
		// Netty's fast paths need these on Java 9 and later.
		"--add-opens=java.base/java.nio=ALL-UNNAMED", "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
		"--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED", "-Dio.netty.tryReflectionSetAccessible=true",
		"-Dio.netty.leakDetection.level=disabled", "-Dio.netty.buffer.checkAccessible=false", "-Dio.netty.buffer.checkBounds=false",
	}
	for name, value := range map[string]any{
		"kind": job.Kind, "size": job.Size, "buffer": job.BufferSize(), "loops": job.Loops, "ratio": job.IORatio,
		"producers": job.Producers, "timers": job.Timers, "interval": job.Interval.Nanoseconds(),
	} {
		command = append(command, fmt.Sprintf("-Dbench.%s=%v", name, value))
	}
	return append(command, "Main")
}

func compileNetty(ctx context.Context, dir string) error {
	classes := filepath.Join(dir, "netty")
	if _, err := os.Stat(filepath.Join(classes, "Main.class")); err == nil {
		return nil
	}
	_, noCompiler := exec.LookPath("javac")
	if _, noNetty := os.Stat(nettyJars()[0]); noCompiler != nil || noNetty != nil {
		return notInstalled("it needs a JDK and Netty (on Debian, default-jdk-headless and libnetty-java)")
	}
	if err := errors.Join(os.RemoveAll(classes), os.CopyFS(dir, nettySources)); err != nil {
		return err
	}
	_, err := output(ctx, "javac", "-cp", strings.Join(nettyJars(), ":"), "-sourcepath", classes, filepath.Join(classes, "Main.java"))
	return err
}
