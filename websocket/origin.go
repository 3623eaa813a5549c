package websocket

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// An origin is a site, in lower case and without a default port.
type origin struct{ scheme, host string }

func parseOrigin(text string) (origin, bool) {
	u, err := url.Parse(strings.ToLower(strings.TrimSpace(text)))
	if err != nil || u.Scheme == "" || u.Host == "" || u.User != nil || u.Path != "" && u.Path != "/" || u.RawQuery != "" || u.Fragment != "" {
		return origin{}, false
	}
	return newOrigin(u.Scheme, u.Host), true
}

func newOrigin(scheme, host string) origin {
	switch scheme {
	case "http":
		host = strings.TrimSuffix(host, ":80")
	case "https":
		host = strings.TrimSuffix(host, ":443")
	}
	return origin{scheme, host}
}

// covers reports whether o, whose host may begin with "*.", allows other.
func (o origin) covers(other origin) bool {
	if domain, wild := strings.CutPrefix(o.host, "*"); wild {
		return o.scheme == other.scheme && strings.HasSuffix(other.host, domain)
	}
	return o == other
}

// An originPolicy says which other sites' pages may connect.
type originPolicy struct {
	allowsAll bool
	allowed   []origin
}

func newOriginPolicy(patterns []string) (policy originPolicy, err error) {
	for _, pattern := range patterns {
		switch o, ok := parseOrigin(pattern); {
		case strings.TrimSpace(pattern) == "*":
			policy.allowsAll = true
		case !ok || strings.Contains(strings.TrimPrefix(o.host, "*."), "*"):
			return policy, fmt.Errorf(`websocket: origin %q is not like "https://example.com", "https://*.example.com" or "*"`, pattern)
		case o.scheme == "ws" || o.scheme == "wss":
			return policy, fmt.Errorf("websocket: origin %q must be that of a page, with http or https", pattern)
		default:
			policy.allowed = append(policy.allowed, o)
		}
	}
	return policy, nil
}

// allows lets in a request without an origin, which is not from a browser. One without
// TLS may have had it up to a proxy, so its page may have either scheme.
func (p originPolicy) allows(r *http.Request) bool {
	values := r.Header["Origin"]
	if len(values) == 0 || p.allowsAll {
		return true
	}
	from, ok := parseOrigin(values[0])
	if !ok || len(values) > 1 {
		return false
	}
	isOwn := from == newOrigin(from.scheme, strings.ToLower(r.Host)) && (from.scheme == "https" || from.scheme == "http" && r.TLS == nil)
	return isOwn || slices.ContainsFunc(p.allowed, func(o origin) bool { return o.covers(from) })
}
