//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/system"
	"github.com/fairloop/fairloop/bench/internal/wire"
)

// notInstalled says what a contestant needs, and this machine lacks.
type notInstalled string

func (n notInstalled) Error() string { return string(n) }

// need returns an error unless the programs are on the PATH.
func need(what string, programs ...string) error {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return notInstalled(what)
		}
	}
	return nil
}

var versionNumber = regexp.MustCompile(`\d+(\.\d+)+`)

// version returns the first such number that a command prints.
func version(ctx context.Context, program string, args ...string) string {
	text, _ := output(ctx, program, args...) // a failure prints none
	return cmp.Or(versionNumber.FindString(text), "of an unknown version")
}

// output runs a program to its end.
func output(ctx context.Context, program string, args ...string) (string, error) {
	text, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, strings.TrimSpace(string(text)))
	}
	return string(text), nil
}

// startProgram runs a server and waits until it listens. It picks the port itself, since
// to Redis port zero means no TCP.
func startProgram(command func(port string) *exec.Cmd) (contestant.Subject, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return contestant.Subject{}, err
	}
	cmd := command(strconv.Itoa(free.Addr().(*net.TCPAddr).Port))
	cmd.Stderr = os.Stderr
	if err := errors.Join(free.Close(), system.Spawn(cmd)); err != nil {
		return contestant.Subject{}, err
	}
	subject := contestant.ListeningAt(free.Addr())
	subject.PID = cmd.Process.Pid
	for end := time.Now().Add(wire.SetUpTimeout); time.Now().Before(end); {
		var conn net.Conn
		if conn, err = net.Dial("tcp", free.Addr().String()); err == nil {
			return subject, conn.Close()
		}
		time.Sleep(10 * time.Millisecond)
	}
	return subject, err
}
