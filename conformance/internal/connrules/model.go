package connrules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/transport"
)

var modelRules = []rule{{"Differential/Connections", (*scene).followsModel}}

// A connMove is one step of a scenario, by the peer or by the user.
type connMove string

const (
	movePeerSends     connMove = "peer sends"
	movePeerFinishes  connMove = "peer finishes"
	movePeerLeaves    connMove = "peer leaves"
	moveWrite         connMove = "write"
	movePause         connMove = "pause"
	moveResume        connMove = "resume"
	moveSuspend       connMove = "suspend"
	moveUnsuspend     connMove = "end a suspension"
	moveHold          connMove = "hold"
	moveRelease       connMove = "release"
	moveCloseWrite    connMove = "close write"
	moveClose         connMove = "close"
	moveCloseWhenDone connMove = "close when done"
	moveAbort         connMove = "abort"
	moveShutDown      connMove = "shut down"
	moveWait          connMove = "wait two seconds"
)

type connScenario struct {
	Dialled, TakesEOF, OnLoop bool
	Moves                     []connMove
}

var connScenarios = rapid.Custom(func(t *rapid.T) connScenario {
	// rapid favours the front of a list, so the moves that end a scenario come last.
	moves := rapid.SampledFrom([]connMove{movePeerSends, movePause, moveWrite, moveResume, movePeerFinishes,
		movePeerLeaves, moveShutDown, moveHold, moveWrite, moveWait, moveSuspend, moveUnsuspend, moveCloseWrite,
		moveRelease, movePeerSends, moveResume, moveCloseWhenDone, moveClose, moveAbort})
	return connScenario{
		rapid.Bool().Draw(t, "dialled"), rapid.Bool().Draw(t, "takes EOF"), rapid.Bool().Draw(t, "on the loop"),
		rapid.SliceOfN(moves, 6, 14).Draw(t, "moves"),
	}
})

// rareScenarios come up too seldom among the random ones.
var rareScenarios = []connScenario{
	{Moves: []connMove{movePeerSends, moveHold, moveShutDown, moveRelease, moveWait}},
	{Moves: []connMove{moveShutDown, movePeerSends, moveWrite, moveWait}},
	{TakesEOF: true, Moves: []connMove{movePause, movePeerSends, movePeerLeaves, moveWrite, moveWrite, moveResume}},
}

// A connView is all that the handler and the peer have seen.
type connView struct {
	Input, Output string
	Refused, EOFs int
	PeerSawEnd    bool
	Cause         error // once closed
}

// A connModel is the contract for one connection whose socket never fills, and whose
// peer takes all output at once.
type connModel struct {
	connView
	takesEOF, dialled  bool
	unread             string
	holds, suspensions int
	paused             bool

	peerFinished, peerLeft, sawEOF             bool
	answered, old                              bool // either ends the grace that a shutdown gives
	draining, toldDrain                        bool
	closeWhenDone, closing, writesShut, broken bool
	reason                                     error
}

// allows leaves out a hold that is taken during a shutdown's grace, and for no request,
// since the contract does not say whether that ends the grace.
func (m *connModel) allows(move connMove) bool {
	return m.Cause == nil && (move != moveHold || m.draining == m.toldDrain) || move == moveWrite || move == moveClose
}

func (m *connModel) apply(move connMove, text string) {
	switch move {
	case movePeerSends:
		if !m.peerFinished {
			m.unread += text
		}
	case movePeerFinishes:
		m.peerFinished = true
	case movePeerLeaves:
		m.peerFinished, m.peerLeft = true, true
	case moveWrite:
		m.write(text)
	case movePause, moveResume:
		m.paused = move == movePause
	case moveSuspend:
		m.suspensions++
	case moveUnsuspend:
		m.suspensions = max(m.suspensions-1, 0)
	case moveHold:
		m.holds++
	case moveRelease:
		m.holds = max(m.holds-1, 0)
	case moveCloseWrite:
		m.writesShut = true
	case moveClose:
		m.closing, m.reason = true, cmp.Or(m.reason, net.ErrClosed)
	case moveCloseWhenDone:
		if m.sawEOF {
			m.finish(io.EOF)
		} else {
			m.finish(net.ErrClosed)
		}
	case moveAbort:
		if m.Cause = transport.ErrAborted; m.broken {
			m.Cause = m.reason
		}
	case moveShutDown:
		m.draining = !m.dialled
	case moveWait:
		if m.old = true; m.closing {
			m.Cause = m.reason
		}
	}
	if m.Cause == nil {
		m.advance()
	}
	m.writesShut = m.writesShut || m.closing || m.Cause != nil
	m.PeerSawEnd = m.writesShut || m.peerLeft
}

func (m *connModel) write(text string) {
	switch {
	case m.writesShut:
		m.Refused++
	case m.peerLeft:
		m.writesShut, m.broken, m.reason = true, true, syscall.EPIPE
	default:
		m.Output += text
		m.answered = m.Input != ""
	}
}

func (m *connModel) finish(reason error) { m.closeWhenDone, m.reason = true, cmp.Or(m.reason, reason) }

func (m *connModel) advance() {
	if !m.paused && m.suspensions == 0 && !m.closing {
		m.Input, m.unread = m.Input+m.unread, ""
		if m.peerFinished && !m.sawEOF {
			if m.sawEOF = true; m.takesEOF {
				m.EOFs++
			} else {
				m.finish(io.EOF)
			}
		}
	}
	if m.draining && !m.toldDrain && (m.answered || m.old || m.holds > 0 || m.sawEOF || m.closeWhenDone) {
		m.toldDrain = true
		m.finish(transport.ErrShutdown)
	}
	m.closing = m.closing || m.closeWhenDone && m.holds == 0
	// Input outlives output: a broken connection stays for what is unread.
	if m.closing && m.peerFinished || m.writesShut && m.sawEOF || m.broken && m.unread == "" {
		m.Cause = cmp.Or(m.reason, io.EOF)
	}
}

// A connPlayer makes a scenario's moves on a real connection.
type connPlayer struct {
	view              connView
	conn              *watched
	peer              *farEnd
	peerLeft          bool
	server            *transport.Server // or nil
	releases, resumes []func()
}

func callFirst(queue *[]func()) {
	if len(*queue) > 0 {
		(*queue)[0]()
		*queue = (*queue)[1:]
	}
}

// apply ignores the errors of moves that come too late: the view shows their effect.
func (p *connPlayer) apply(move connMove, text string) {
	switch move {
	case movePeerSends:
		_ = p.peer.write([]byte(text))
	case movePeerFinishes:
		_ = p.peer.CloseWrite()
	case moveWrite:
		if errors.Is(writeError(p.conn.Conn, []byte(text)), net.ErrClosed) {
			p.view.Refused++
		}
	case movePause:
		p.conn.Pause()
	case moveResume:
		p.conn.Resume()
	case moveHold:
		p.releases = append(p.releases, p.conn.Hold())
	case moveRelease:
		callFirst(&p.releases)
	case moveSuspend:
		p.resumes = append(p.resumes, p.conn.Suspend())
	case moveUnsuspend:
		callFirst(&p.resumes)
	case movePeerLeaves:
		p.peerLeft = true
		_ = p.peer.Close()
	case moveCloseWhenDone:
		p.conn.CloseWhenDone()
	case moveShutDown:
		if p.server != nil {
			_ = p.conn.Loop().Dispatch(func() { _ = p.server.Shutdown(context.Background()) }) // on a loop it only begins
		}
	case moveWait:
		p.conn.s.clock.Advance(2 * time.Second)
	case moveCloseWrite:
		_ = p.conn.CloseWrite()
	case moveClose:
		_ = p.conn.Close()
	case moveAbort:
		p.conn.Abort()
	}
}

func (p *connPlayer) look() connView {
	arrived, ended := "", true
	if !p.peerLeft {
		arrived, ended = p.peer.collect()
	}
	p.view.Output, p.view.PeerSawEnd = p.view.Output+arrived, ended
	p.view.Input, p.view.EOFs = string(p.conn.taken()), p.conn.count("eof")
	select {
	case <-p.conn.ended:
		if p.view.Cause = p.conn.cause; errors.Is(p.view.Cause, syscall.EPIPE) {
			p.view.Cause = syscall.EPIPE
		}
	default:
	}
	return p.view
}

// followsModel plays the same seeded scenarios on every backend. Each view must
// equal the model's after each move, so the backends' traces equal each other.
func (s *scene) followsModel() {
	rig.UnixSockets.Need(s)
	s.freeze()
	scenarios := slices.Clone(rareScenarios)
	for seed := range rig.Effort(250, 30) {
		scenarios = append(scenarios, connScenarios.Example(seed))
	}
	for _, scenario := range scenarios {
		plain := s.spy(func(*transport.Conn, []byte) int { return 1 })
		var h spying = plain
		if scenario.TakesEOF {
			h = eofSpy{plain}
		}
		want, player := connModel{takesEOF: scenario.TakesEOF, dialled: scenario.Dialled}, new(connPlayer)
		if scenario.Dialled {
			player.conn, player.peer = s.dialledPair("unix", h, transport.Options{})
		} else {
			player.server = s.listen("unix", h, transport.Options{})
			player.conn, player.peer = s.join(player.server, h)
		}
		for i, move := range scenario.Moves {
			if !want.allows(move) {
				continue
			}
			text := fmt.Sprintf("<%d>", i)
			if want.apply(move, text); scenario.OnLoop {
				s.on(func() { player.apply(move, text) })
			} else {
				player.apply(move, text)
			}
			s.settle()
			require.Equal(s, want.connView, player.look(), "after move %d of %+v", i, scenario)
		}
	}
}
