package websocket

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func FuzzEndOfHead(f *testing.F) {
	for cut := range uint(8) {
		f.Add([]byte("a\r\nb\r\n\r\nc\n\n"), cut)
	}
	blankLine := regexp.MustCompile(`\n\r?\n`)
	f.Fuzz(func(t *testing.T, data []byte, cut uint) {
		want, searched := 0, int(cut%uint(len(data)+1))
		if match := blankLine.FindIndex(data); match != nil {
			want = match[1]
		}
		got := headSize(data[:searched], 0)
		if got == 0 {
			got = headSize(data, searched)
		}
		assert.Equal(t, want, got)
	})
}

func FuzzOrigin(f *testing.F) {
	for _, seed := range []string{"https://A.example:443", "https://b.example/.example", "https://a.example@b.test", "http://[::1]"} {
		f.Add(seed)
	}
	policy, err := newOriginPolicy([]string{"https://*.example"})
	require.NoError(f, err)
	allowed := regexp.MustCompile(`^https://[^/@?#]*\.example(:443)?/?\??#?$`)
	f.Fuzz(func(t *testing.T, text string) {
		if policy.allows(&http.Request{Header: http.Header{"Origin": {text}}}) {
			assert.Regexp(t, allowed, strings.ToLower(strings.TrimSpace(text)))
		}
	})
}

// Whatever a client offers, the answer must be one that a client reads the same way.
func FuzzOffer(f *testing.F) {
	f.Add(CompressMessages.offer())
	f.Add(`x; a="b,c", permessage-deflate; server_max_window_bits="8"; client_max_window_bits=10`)
	f.Fuzz(func(t *testing.T, offer string) {
		server, answer := CompressStream.acceptOffer(http.Header{extensionsHeader: {offer}})
		client, err := CompressStream.acceptAnswer(http.Header{extensionsHeader: {answer}})
		require.NoError(t, err)
		assert.Equal(t, server.compresses(), client.compresses())
		assert.Equal(t, server.sendsStream, client.receiveStream)
		assert.Equal(t, server.receiveStream, client.sendsStream)
	})
}
