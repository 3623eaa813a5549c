package websocket

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/gobwas/httphead"
	"github.com/gobwas/ws/wsflate"
)

// An agreement is the outcome of negotiating permessage-deflate, as one side sees it.
type agreement struct {
	windowBits                 uint8 // for sending; zero without the extension
	sendsStream, receiveStream bool  // context takeover
}

func (a agreement) compresses() bool { return a.windowBits != 0 }

func windowBitsOr15(bits wsflate.WindowBits) uint8 {
	if bits < minWindowBits { // absent, or without a value
		return maxWindowBits
	}
	return uint8(bits)
}

func parseExtensions(h http.Header) ([]httphead.Option, bool) {
	list := strings.Join(h[extensionsHeader], ",")
	if list == "" {
		return nil, true
	}
	return httphead.ParseOptions([]byte(strings.ToLower(list)), nil)
}

func formatExtension(p wsflate.Parameters) string {
	var text strings.Builder
	_, _ = httphead.WriteOptions(&text, []httphead.Option{p.Option()}) // a Builder does not fail
	return strings.ReplaceAll(text.String(), ";", "; ")                // some clients look for the space
}

// acceptOffer takes the first valid offer in a request, and returns the answer to it.
func (c Compression) acceptOffer(request http.Header) (_ agreement, answer string) {
	if c == CompressNothing {
		return agreement{}, ""
	}
	offers, _ := parseExtensions(request) // what cannot be read is declined
	for _, offer := range offers {
		var p wsflate.Parameters
		if string(offer.Name) != wsflate.ExtensionName || p.Parse(offer) != nil {
			continue
		}
		if p.ClientMaxWindowBits = 0; c == CompressMessages { // an inflater takes any window
			p.ServerNoContextTakeover, p.ClientNoContextTakeover = true, true
		}
		return agreement{windowBitsOr15(p.ServerMaxWindowBits), !p.ServerNoContextTakeover, !p.ClientNoContextTakeover}, formatExtension(p)
	}
	return agreement{}, ""
}

// offer returns what a client asks for.
func (c Compression) offer() string {
	const anyWindow = 1 // the parameter without a value
	alone := c == CompressMessages
	return formatExtension(wsflate.Parameters{ServerNoContextTakeover: alone, ClientNoContextTakeover: alone, ClientMaxWindowBits: anyWindow})
}

// acceptAnswer checks a server's answer to the offer.
func (c Compression) acceptAnswer(response http.Header) (agreement, error) {
	answers, readable := parseExtensions(response)
	if readable && len(answers) == 0 {
		return agreement{}, nil
	}
	var p wsflate.Parameters
	if !readable || c == CompressNothing || len(answers) > 1 || string(answers[0].Name) != wsflate.ExtensionName || p.Parse(answers[0]) != nil {
		return agreement{}, fmt.Errorf("%w: the server chose extensions that were not offered: %q", ErrHandshake, response[extensionsHeader])
	}
	// A server that keeps its context against our wish is still understood.
	return agreement{windowBitsOr15(p.ClientMaxWindowBits), c == CompressStream && !p.ClientNoContextTakeover, !p.ServerNoContextTakeover}, nil
}
