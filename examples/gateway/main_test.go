package main

import (
	"crypto/tls"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/examples/internal/exampletest"
	"github.com/fairloop/fairloop/internal/haproxytest"
	"github.com/fairloop/fairloop/internal/looptest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

// A site is the gateway at the address of the HAProxy in front of it.
type site struct {
	*exampletest.Server
	t   *testing.T
	tls *tls.Config
}

func each(t *testing.T, flags []string, body func(t *testing.T, s site)) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		certificate, config := exampletest.Certificate(t)
		server := exampletest.Start(t, kind, append(append(certificate, "-login-timeout", "1m"), flags...)...)
		server.Addr = haproxytest.Start(t, server.Addr, "send-proxy-v2 check")
		body(t, site{server, t, config})
	})
}

func (s site) connect() *exampletest.Client {
	client := s.Dial(s.t)
	client.Secure(s.tls)
	return client
}

// enter logs in, and sends more behind that without waiting.
func (s site) enter(name, room, more string) *exampletest.Client {
	client := s.connect()
	client.Send(name + " open-sesame " + room + "\r\n" + more)
	line := client.Line()
	for line == "PING" {
		line = client.Line()
	}
	require.Equal(s.t, fmt.Sprintf("* welcome, %s at %v", name, client.LocalAddr()), line)
	return client
}

func TestRoomsAndGoodbye(t *testing.T) {
	looptest.NeedUnix(t, "it sends a signal")
	each(t, nil, func(t *testing.T, s site) {
		ann, other := s.enter("ann", "red", ""), s.enter("cy", "blue", "")
		bob := s.enter("bob", "red", "one\ntwo\x1b\n")
		for _, member := range []*exampletest.Client{ann, bob} {
			assert.Equal(t, "<bob> one", member.Line())
			assert.Equal(t, "<bob> two\uFFFD", member.Line())
		}
		stopped := make(chan error, 1)
		go func() { stopped <- s.Stop() }()
		for _, member := range []*exampletest.Client{ann, bob, other} {
			assert.Equal(t, "* goodbye, please reconnect\n", member.Rest())
			require.NoError(t, member.Close())
		}
		assert.NoError(t, looptest.Await(t, stopped))
	})
}

func TestWrongLoginSaysNothingToTheRoom(t *testing.T) {
	each(t, nil, func(t *testing.T, s site) {
		ann := s.enter("ann", "red", "")
		for _, login := range []string{"eve guess red", "eve", ""} {
			client := s.connect()
			client.Send(login + "\nhello\n")
			assert.Equal(t, "* log in with NAME PASSWORD ROOM\n", client.Rest())
			require.NoError(t, client.Close())
		}
		ann.Send("alone\n")
		assert.Equal(t, "<ann> alone", ann.Line())
		require.NoError(t, ann.Close())
	})
}

func TestListenerInABusyRoomIsPinged(t *testing.T) {
	each(t, []string{"-heartbeat", "50ms"}, func(t *testing.T, s site) {
		listener, talker := s.enter("ann", "red", ""), s.enter("bob", "red", "")
		for pings := 0; pings < 3; {
			if talker.Send("chatter\n"); listener.Line() == "PING" {
				pings++
				listener.Send("PONG\n")
			}
			assert.Contains(t, []string{"<bob> chatter", "PING"}, talker.Line())
		}
		require.NoError(t, listener.Close())
		require.NoError(t, talker.Close())
	})
}

func TestSilentClientsAreDropped(t *testing.T) {
	for _, flag := range []string{"-login-timeout", "-read-timeout"} {
		each(t, []string{flag, "50ms", "-heartbeat", "1h"}, func(t *testing.T, s site) {
			client := s.connect()
			assert.Empty(t, client.Rest())
			require.NoError(t, client.Close())
		})
	}
}
