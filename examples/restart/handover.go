//go:build unix || windows

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/cloudflare/tableflip"

	"github.com/fairloop/fairloop/transport"
)

// Sockets pass between processes under these names, and UDP ones under their number.
const linesName, httpName = "lines", "http"

// A handover has the sockets that this process was given, and passes sockets to the next.
type handover struct {
	upgrader    *tableflip.Upgrader
	lines, http net.Listener
	packets     []net.PacketConn
}

func takeOver(pidFile string) (*handover, error) {
	upgrader, err := tableflip.New(tableflip.Options{PIDFile: pidFile})
	if err != nil {
		return nil, err
	}
	h := &handover{upgrader: upgrader}
	if upgrader.HasParent() {
		return h, h.takeFromParent()
	}
	return h, h.takeFromSystemd()
}

func (h *handover) takeFromParent() error {
	var linesErr, httpErr error
	h.lines, linesErr = h.upgrader.Listener("tcp", linesName)
	h.http, httpErr = h.upgrader.Listener("tcp", httpName)
	for {
		socket, err := h.upgrader.PacketConn("udp", strconv.Itoa(len(h.packets)))
		if socket == nil {
			return cmp.Or(linesErr, httpErr, err)
		}
		h.packets = append(h.packets, socket)
	}
}

// takeFromSystemd follows sd_listen_fds(3). The first stream is for lines, and a second for HTTP.
func (h *handover) takeFromSystemd() error {
	if os.Getenv("LISTEN_PID") != strconv.Itoa(os.Getpid()) {
		return nil
	}
	count, err := strconv.Atoi(os.Getenv("LISTEN_FDS"))
	if err != nil {
		return fmt.Errorf("LISTEN_FDS: %w", err)
	}
	const first = 3
	for fd := first; fd < first+count; fd++ {
		if err := h.take(os.NewFile(uintptr(fd), "from systemd")); err != nil {
			return fmt.Errorf("descriptor %d: %w", fd, err)
		}
	}
	return nil
}

func (h *handover) take(file *os.File) (err error) {
	defer file.Close()
	if socket, err := net.FilePacketConn(file); err == nil {
		if _, isUDP := socket.(*net.UDPConn); isUDP {
			h.packets = append(h.packets, socket)
			return nil
		}
		_ = socket.Close() // package net takes any Unix socket for a datagram one
	}
	switch {
	case h.lines == nil:
		h.lines, err = net.FileListener(file)
	case h.http == nil:
		h.http, err = net.FileListener(file)
	default:
		err = errors.New("there is no use for a third listener")
	}
	return err
}

func (h *handover) keepListener(name string, server *transport.Server) error {
	listener, err := server.Listener()
	if err != nil {
		return err
	}
	defer listener.Close()
	return h.upgrader.AddListener("tcp", name, listener.(tableflip.Listener))
}

// keepSockets keeps all of them, since the kernel goes on sharing out datagrams among them.
func (h *handover) keepSockets(server *transport.PacketServer) error {
	sockets, err := server.Sockets()
	for i, socket := range sockets {
		err = errors.Join(err, h.upgrader.AddPacketConn("udp", strconv.Itoa(i), socket.(tableflip.PacketConn)), socket.Close())
	}
	return err
}

// ready lets the previous process go, and closes replaced once a later one is ready in its turn.
func (h *handover) ready(replaced chan<- struct{}) error {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		defer close(replaced)
		for range hangUps {
			err := h.upgrade()
			if err == nil {
				return
			}
			log.Print("the restart failed, so this process carries on: ", err)
		}
	}()
	return h.upgrader.Ready()
}

// upgrade starts the next process, once the previous one has gone.
func (h *handover) upgrade() error {
	if err := h.upgrader.WaitForParent(context.Background()); err != nil {
		return err
	}
	for {
		// Upgrade learns of the exit a moment after WaitForParent, and exports no error for that.
		if err := h.upgrader.Upgrade(); err == nil || err.Error() != "parent hasn't exited" {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}
