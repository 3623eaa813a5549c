package connrules

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

var startTLSRules = slices.Concat(
	inBothRoles("WritesKeepTheirSide", (*upgrade).writesKeepTheirSide),
	inBothRoles("WritersRaceTheUpgrade", (*upgrade).writersRace),
	inBothRoles("PipelinedPlaintextIsNeverInput", (*upgrade).pipelinedPlaintext),
	inBothRoles("LatePlaintextIsNeverInput", (*upgrade).latePlaintext),
	inBothRoles("KeptPlaintextIsNeverInput", (*upgrade).keptPlaintext),
	inBothRoles("FailureSendsNoSecret", (*upgrade).failureSendsNoSecret),
	inBothRoles("StalledHandshake", (*upgrade).stalls),
	inBothRoles("EOFBeforeTheUpgrade", (*upgrade).eofBefore),
	inBothRoles("CloseDuringTheHandshake", (*upgrade).closeDuring),
	inBothRoles("CloseWriteDuringTheHandshake", (*upgrade).closeWriteDuring),
	inBothRoles("AbortDuringTheHandshake", (*upgrade).abortDuring),
	inBothRoles("ShutdownDuringTheHandshake", (*upgrade).shutdownDuring),
	inBothRoles("WhilePaused", (*upgrade).whilePaused),
	inBothRoles("Refusals", (*upgrade).refusals),
	[]rule{{"Connections/StartTLS/HelloInTheSameRead", (*scene).helloInTheSameRead}},
)

const startCommand = "STARTTLS\n"

// An upgrade is a plain connection that takes lines, and starts TLS at startCommand.
type upgrade struct {
	*scene
	role         transport.TLSRole
	ours, theirs *tls.Config
	server       *transport.Server
	conn         *watched
	peer         *farEnd
}

func inBothRoles(name string, check func(*upgrade)) []rule {
	return []rule{
		{"Connections/StartTLS/" + name + "/server", func(s *scene) { check(s.upgrade(transport.TLSServer)) }},
		{"Connections/StartTLS/" + name + "/client", func(s *scene) { check(s.upgrade(transport.TLSClient)) }},
	}
}

func (s *scene) upgrade(role transport.TLSRole) *upgrade {
	s.freeze()
	u := &upgrade{scene: s, role: role}
	if u.ours, u.theirs = s.tlsConfigs(); role == transport.TLSClient {
		u.ours, u.theirs = u.theirs, u.ours
	}
	h := s.spy(func(c *transport.Conn, data []byte) int {
		if bytes.HasPrefix(data, []byte(startCommand)) {
			u.start()
		}
		return takeLine(c, data)
	})
	u.server = s.listen("unix", h, transport.Options{})
	u.conn, u.peer = s.join(u.server, h)
	s.settle() // which also shows the loop those two
	return u
}

// start runs on the loop.
func (u *upgrade) start() {
	assert.NoError(u, writeError(u.conn.Conn, []byte("ready\n")))
	assert.NoError(u, u.conn.StartTLS(u.role, u.ours, func() { u.conn.note("secured") }))
}

func (u *upgrade) ask() {
	u.peer.say(startCommand)
	u.peer.hear("ready\n")
}

func (u *upgrade) peerSession() *tls.Conn {
	if u.role == transport.TLSServer {
		return tls.Client(u.peer, u.theirs)
	}
	return tls.Server(u.peer, u.theirs)
}

func (u *upgrade) shakeHands() *farEnd { return u.peer.through(u.peerSession()) }

// fails expects a failed handshake, after which the handler has had only input.
func (u *upgrade) fails(input string) {
	u.Helper()
	u.peer.hangUp()
	looptest.Await(u, u.conn.ended)
	assert.ErrorContains(u, u.conn.cause, "TLS handshake")
	assert.Equal(u, input, string(u.conn.taken()))
	assert.Zero(u, u.conn.count("secured"))
}

func (u *upgrade) writesKeepTheirSide() {
	u.on(func() {
		assert.NoError(u, writeError(u.conn.Conn, rig.Payload(overfull)))
		u.start()
		assert.NoError(u, writeError(u.conn.Conn, rig.Payload(overfull)))
	})
	u.conn.say("last")
	u.peer.expect(rig.Payload(overfull))
	u.peer.hear("ready\n")
	secure := u.shakeHands()
	secure.expect(rig.Payload(overfull))
	secure.hear("last")
	secure.say("protected\n")
	u.conn.awaitInput([]byte("protected\n"))
	assert.Equal(u, 1, u.conn.count("secured"))
	state, _ := u.conn.TLS()
	assert.True(u, state.HandshakeComplete)
}

// Each write is whole on one side of the upgrade, and none is lost. They are large enough for
// their goroutine to send them itself.
func (u *upgrade) writersRace() {
	const writes = 60
	block := bytes.Repeat([]byte("x"), 20*kib)
	for i := range writes {
		if i == writes/3 {
			require.NoError(u, u.conn.Loop().Execute(func() { assert.NoError(u, u.conn.StartTLS(u.role, u.ours, nil)) }))
		}
		u.conn.send(block)
	}
	u.settle()
	protected := int(u.conn.Unsent()) / len(block)
	u.peer.expect(bytes.Repeat(block, writes-protected))
	u.conn.say("last")
	u.shakeHands().expect(append(bytes.Repeat(block, protected), "last"...))
}

func (u *upgrade) pipelinedPlaintext() {
	u.peer.say(startCommand + "injected\n")
	u.peer.hear("ready\n")
	require.Error(u, u.peerSession().Handshake())
	u.fails(startCommand)
}

// Too little to be refused by itself, it spoils the handshake that follows.
func (u *upgrade) latePlaintext() {
	u.ask()
	u.peer.say("x\n")
	require.Error(u, u.peerSession().Handshake())
	u.fails(startCommand)
}

// Half a line must not become the beginning of a protected one.
func (u *upgrade) keptPlaintext() {
	u.peer.say("injected ")
	u.settle()
	u.on(u.start)
	u.peer.hear("ready\n")
	require.Error(u, u.peerSession().Handshake())
	u.fails("")
}

func (u *upgrade) failureSendsNoSecret() {
	other, otherPeer := u.pair("unix", u.spy(echoInput), transport.Options{})
	u.ask()
	u.conn.say("secret")
	u.peer.say("this is no handshake")
	rest, _ := io.ReadAll(u.peer) // it may end in a reset
	assert.NotContains(u, string(rest), "secret")
	u.fails(startCommand)
	otherPeer.ping()
	other.staysOpen()
}

func (u *upgrade) stalls() {
	u.pass(time.Hour)
	u.ask()
	u.pass(9 * time.Second)
	u.peer.say("\x16")
	u.conn.staysOpen()
	u.pass(time.Second)
	u.conn.closesWith(os.ErrDeadlineExceeded)
}

func (u *upgrade) eofBefore() {
	release := u.conn.Hold()
	defer release()
	u.peer.finish()
	u.settle()
	u.on(u.start)
	u.peer.hear("ready\n")
	looptest.Await(u, u.conn.ended)
	assert.Zero(u, u.conn.count("secured"))
}

func (u *upgrade) closeDuring() {
	u.ask()
	u.conn.say("goodbye")
	require.NoError(u, u.conn.Close())
	u.settle()
	secure := u.shakeHands()
	secure.hear("goodbye")
	secure.expectEOF()
	u.peer.hangUp()
	u.conn.closesWith(net.ErrClosed)
}

func (u *upgrade) closeWriteDuring() {
	u.ask()
	require.NoError(u, u.conn.CloseWrite())
	u.settle()
	secure := u.shakeHands()
	secure.expectEOF()
	secure.say("protected\n")
	secure.finish()
	u.conn.closesWith(io.EOF)
	assert.Equal(u, startCommand+"protected\n", string(u.conn.taken()))
}

func (u *upgrade) abortDuring() {
	u.ask()
	u.peer.say("\x16\x03")
	u.conn.say("never sent")
	u.settle()
	u.conn.Abort()
	u.conn.closesWith(transport.ErrAborted)
}

func (u *upgrade) shutdownDuring() {
	u.ask()
	u.conn.say("a reply")
	u.on(func() { assert.NoError(u, u.server.Shutdown(u.Context())) })
	u.pass(time.Second)
	require.True(u, u.conn.Closing())
	secure := u.shakeHands()
	secure.hear("a reply")
	secure.expectEOF()
	u.peer.hangUp()
	u.conn.closesWith(transport.ErrShutdown)
	looptest.Await(u, u.server.Done())
}

// A pause holds back the handler's input, but not the handshake's.
func (u *upgrade) whilePaused() {
	resume := u.conn.Suspend()
	u.on(u.start)
	u.peer.hear("ready\n")
	u.shakeHands().say("protected\n")
	u.conn.await("secured")
	u.settle()
	assert.Empty(u, u.conn.taken())
	resume()
	u.conn.awaitInput([]byte("protected\n"))
}

func (u *upgrade) refusals() {
	u.on(func() {
		assert.ErrorContains(u, u.conn.StartTLS(u.role, nil, nil), "nil")
		assert.ErrorContains(u, u.conn.StartTLS(transport.TLSServer, &tls.Config{}, nil), "no certificate")
		u.start()
		assert.ErrorContains(u, u.conn.StartTLS(u.role, u.ours, nil), "already")
	})
	u.peer.hear("ready\n")
	u.shakeHands().say("unharmed\n")
	u.conn.awaitInput([]byte("unharmed\n"))
}

// An eager peer sends before with its first write, and expects after ahead of its first read.
type eager struct {
	*farEnd
	before, after string
}

func (e *eager) Write(p []byte) (int, error) {
	_, err := e.farEnd.Write(append([]byte(e.before), p...))
	e.before = ""
	return len(p), err
}

func (e *eager) Read(p []byte) (int, error) {
	e.hear(e.after)
	e.after = ""
	return e.farEnd.Read(p)
}

func (s *scene) helloInTheSameRead() {
	u := s.upgrade(transport.TLSServer)
	u.peer.through(tls.Client(&eager{u.peer, startCommand, "ready\n"}, u.theirs)).say("protected\n")
	u.conn.awaitInput([]byte(startCommand + "protected\n"))
}
