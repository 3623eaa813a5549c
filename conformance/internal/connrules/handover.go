package connrules

import (
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

var handoverRules = []rule{
	{"Connections/Handover/SuccessorServesTheListener", overBoth((*scene).successorServes)},
	{"Connections/Handover/PausesOfAcceptingCompose", overBoth((*scene).acceptingPauses)},
}

// A client that comes between the two servers waits in the kernel.
func (s *scene) successorServes(network string) {
	rig.SocketCopies.Need(s)
	old := s.listen(network, s.spy(echoInput), transport.Options{})
	listener, err := old.Listener()
	require.NoError(s, err)
	before := s.connect(old.Addr())
	looptest.Await(s, old.StopAccepting())
	before.ping()
	before.hangUp()
	require.NoError(s, old.Shutdown(looptest.Context(s)))

	between := s.connect(old.Addr())
	successor, err := transport.Serve(s.loop(), listener, s.spy(echoInput), transport.Config{})
	require.NoError(s, err)
	between.ping()
	s.connect(old.Addr()).ping()
	require.EqualValues(s, 2, successor.Stats().Accepted)
}

func (s *scene) acceptingPauses(network string) {
	server := s.listen(network, s.spy(echoInput), transport.Options{})
	first, second := server.PauseAccepting(), server.PauseAccepting()
	peers := []*farEnd{s.connect(server.Addr()), s.connect(server.Addr()), s.connect(server.Addr())}
	first()
	first()
	s.rests()
	require.LessOrEqual(s, server.Stats().Accepted, uint64(1))
	second()
	for _, peer := range peers {
		peer.ping()
	}
}
