package connrules

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/transport"
)

var modelRules = []rule{{"Differential/Connections", (*scene).followsModel}}

// A connMove is one step of a scenario, by the peer or by the user.
type connMove string

const (
	movePeerSends    connMove = "peer sends"
	movePeerFinishes connMove = "peer finishes"
	moveWrite        connMove = "write"
	movePause        connMove = "pause"
	moveResume       connMove = "resume"
	moveHold         connMove = "hold"
	moveRelease      connMove = "release"
	moveCloseWrite   connMove = "close write"
	moveClose        connMove = "close"
	moveAbort        connMove = "abort"
)

type connScenario struct {
	Dialled, TakesEOF, OnLoop bool
	Moves                     []connMove
}

var connScenarios = rapid.Custom(func(t *rapid.T) connScenario {
	// rapid favours the front of a list, so the moves that end a scenario come last.
	moves := rapid.SampledFrom([]connMove{movePeerSends, movePause, moveWrite, moveResume, movePeerFinishes,
		moveHold, moveCloseWrite, moveRelease, movePeerSends, moveResume, moveClose, moveAbort})
	return connScenario{
		rapid.Bool().Draw(t, "dialled"), rapid.Bool().Draw(t, "takes EOF"), rapid.Bool().Draw(t, "on the loop"),
		rapid.SliceOfN(moves, 6, 14).Draw(t, "moves"),
	}
})

// A connView is all that the handler and the peer have seen.
type connView struct {
	Input, Output string
	Refused, EOFs int
	PeerSawEnd    bool
	Cause         error // once closed
}

// A connModel is the contract for one connection whose socket never fills.
type connModel struct {
	connView
	takesEOF                        bool
	unread                          string
	holds                           int
	paused, peerFinished, sawEOF    bool
	closeWhenDone, closing, aborted bool
	reason                          error
}

func (m *connModel) apply(move connMove, text string) {
	switch move {
	case movePeerSends:
		if !m.peerFinished {
			m.unread += text
		}
	case movePeerFinishes:
		m.peerFinished = true
	case moveWrite:
		if m.PeerSawEnd {
			m.Refused++
		} else {
			m.Output += text
		}
	case movePause, moveResume:
		m.paused = move == movePause
	case moveHold:
		m.holds++
	case moveRelease:
		m.holds = max(m.holds-1, 0)
	case moveCloseWrite:
		m.PeerSawEnd = true
	case moveClose:
		m.closing, m.reason = true, cmp.Or(m.reason, net.ErrClosed)
	case moveAbort:
		m.closing, m.aborted, m.reason = true, true, transport.ErrAborted
	}
	if m.Cause == nil {
		m.advance()
	}
}

func (m *connModel) advance() {
	if !m.paused && !m.closing {
		m.Input, m.unread = m.Input+m.unread, ""
		if m.peerFinished && !m.sawEOF {
			if m.sawEOF = true; m.takesEOF {
				m.EOFs++
			} else {
				m.closeWhenDone, m.reason = true, io.EOF
			}
		}
	}
	m.closing = m.closing || m.closeWhenDone && m.holds == 0
	m.PeerSawEnd = m.PeerSawEnd || m.closing
	if m.aborted || m.PeerSawEnd && m.peerFinished && (m.closing || m.sawEOF) {
		m.Cause = cmp.Or(m.reason, io.EOF)
	}
}

// A connPlayer makes a scenario's moves on a real connection.
type connPlayer struct {
	view     connView
	conn     *watched
	peer     *farEnd
	releases []func()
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
		if len(p.releases) > 0 {
			p.releases[0]()
			p.releases = p.releases[1:]
		}
	case moveCloseWrite:
		_ = p.conn.CloseWrite()
	case moveClose:
		_ = p.conn.Close()
	case moveAbort:
		p.conn.Abort()
	}
}

func (p *connPlayer) look() connView {
	arrived, ended := p.peer.collect()
	p.view.Output, p.view.PeerSawEnd = p.view.Output+arrived, ended
	p.view.Input, p.view.EOFs = string(p.conn.taken()), p.conn.count("eof")
	select {
	case <-p.conn.ended:
		p.view.Cause = p.conn.cause
	default:
	}
	return p.view
}

// followsModel plays the same seeded scenarios on every backend. Each view must
// equal the model's after each move, so the backends' traces equal each other.
func (s *scene) followsModel() {
	s.freeze()
	for seed := range rig.Effort(120, 15) {
		scenario := connScenarios.Example(seed)
		plain, open := s.spy(func(*transport.Conn, []byte) int { return 1 }), s.pair
		var h spying = plain
		if scenario.TakesEOF {
			h = eofSpy{plain}
		}
		if scenario.Dialled {
			open = s.dialledPair
		}
		want, player := connModel{takesEOF: scenario.TakesEOF}, new(connPlayer)
		player.conn, player.peer = open("unix", h, transport.Options{})
		for i, move := range scenario.Moves {
			text := fmt.Sprintf("<%d>", i)
			if want.apply(move, text); scenario.OnLoop {
				s.on(func() { player.apply(move, text) })
			} else {
				player.apply(move, text)
			}
			s.settle()
			require.Equal(s, want.connView, player.look(), "seed %d, after move %d of %+v", seed, i, scenario)
		}
	}
}
