package proxyproto

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	wire "github.com/pires/go-proxyproto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const (
	signature = "\r\n\r\n\x00\r\nQUIT\n"
	addresses = "\xc0\x00\x02\x01\xc0\x00\x02\x02\x04\xd2\x01\xbb" // 192.0.2.1:1234 to 192.0.2.2:443
)

func version2(commandAndFamily, rest string) string {
	return signature + commandAndFamily + string(binary.BigEndian.AppendUint16(nil, uint16(len(rest)))) + rest
}

// goodHeaders lead to their remote and local addresses.
var goodHeaders = map[string]string{
	"PROXY TCP4 192.0.2.1 192.0.2.2 1234 443\r\n":       "192.0.2.1:1234 192.0.2.2:443",
	"PROXY TCP6 2001:DB8::1 ::1 65535 0\r\n":            "[2001:db8::1]:65535 [::1]:0",
	"PROXY UNKNOWN\r\n":                                 "<nil> <nil>",
	"PROXY UNKNOWN " + strings.Repeat("x", 91) + "\r\n": "<nil> <nil>",

	version2("\x21\x11", addresses):                                             "192.0.2.1:1234 192.0.2.2:443",
	version2("\x21\x11", addresses+"\x02\x00\x01a"):                             "192.0.2.1:1234 192.0.2.2:443",
	version2("\x21\x11", addresses+"\x04\x0f\xf1"+strings.Repeat("\x00", 4081)): "192.0.2.1:1234 192.0.2.2:443",
	version2("\x21\x12", addresses):                                             "<nil> <nil>", // UDP
	version2("\x20\x00", ""):                                                    "<nil> <nil>",
	version2("\x20\x11", addresses):                                             "<nil> <nil>",
	version2("\x20\x11", "short"):                                               "<nil> <nil>",
	version2("\x20\x00", "no TLV"):                                              "<nil> <nil>",
}

// badHeaders are refused without waiting for another byte.
var badHeaders = map[string]error{
	"G":          ErrMissing,
	"\x16":       ErrMissing,
	"PO":         ErrMissing,
	"proxy TCP4": ErrMissing,
	"\r\nG":      ErrMissing,

	"PROXY X":         ErrMalformed,
	"PROXY  ":         ErrMalformed,
	"PROXY TCP4 \r\n": ErrMalformed,
	"PROXY UNKNOWN\n": ErrMalformed,
	"PROXY TCP4 192.0.2.1 192.0.2.2 1234 443\n":     ErrMalformed,
	"PROXY TCP4 192.0.2.1 192.0.2.2 1234 65536\r\n": ErrMalformed,
	"PROXY TCP4 ::1 ::1 1 2\r\n":                    ErrMalformed,
	"PROXY TCP4 " + strings.Repeat("1", 96):         ErrTooLarge,

	signature + "\x11":                                 ErrMalformed,
	signature + "\x22":                                 ErrMalformed,
	signature + "\x21\x13":                             ErrMalformed,
	signature + "\x21\x11\x00\x0b":                     ErrMalformed,
	signature + "\x21\x11\x10\x01":                     ErrTooLarge,
	signature + "\x20\x00\xff\xff":                     ErrTooLarge,
	version2("\x21\x11", addresses+"\x02\x00\x05a"):    ErrMalformed,
	version2("\x21\x11", addresses+"\x03\x00\x04sum?"): errChecksum,
}

func TestGoodHeaders(t *testing.T) {
	for text, want := range goodHeaders {
		for cut := range len(text) {
			header, _, err := parse([]byte(text[:cut]))
			require.NoError(t, err, "%q", text[:cut])
			require.Zero(t, header)
		}
		header, _, err := parse([]byte(text + "payload\r\n"))
		require.NoError(t, err, "%q", text)
		assert.Equal(t, len(text), header.Size)
		assert.Equal(t, want, fmt.Sprint(header.Remote, header.Local))
	}
}

func TestBadHeaders(t *testing.T) {
	for text, want := range badHeaders {
		_, _, err := parse([]byte(text))
		assert.ErrorIs(t, err, want, "%q", text)
	}
}

// However the input is cut into reads, it is judged the same.
func FuzzParse(f *testing.F) {
	for text := range goodHeaders {
		f.Add([]byte(text), uint(len(text)/2))
	}
	for text := range badHeaders {
		f.Add([]byte(text), uint(1))
	}
	f.Fuzz(func(t *testing.T, data []byte, cut uint) {
		whole, _, err := parse(data)
		part, _, partErr := parse(data[:cut%uint(len(data)+1)])
		switch {
		case partErr != nil:
			require.Error(t, err)
		case part.Size > 0:
			require.Equal(t, part, whole)
		}
		switch {
		case err != nil:
			require.True(t, errors.Is(err, ErrMissing) || errors.Is(err, ErrMalformed) || errors.Is(err, ErrTooLarge), "%v", err)
		case whole.Size == 0:
			require.Less(t, len(data), fixedSize+4096)
		default:
			require.LessOrEqual(t, whole.Size, len(data))
			require.IsType(t, whole.Local, whole.Remote)
		}
	})
}

func TestFormatIsReadBack(t *testing.T) {
	address := rapid.Custom(func(t *rapid.T) net.Addr {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		ip, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "ip"))
		return net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, rapid.Uint16().Draw(t, "port")))
	})
	for seed := range 200 {
		source, destination, version := address.Example(2*seed), address.Example(2*seed+1), 1+seed%2
		var sent []TLV
		if version == 2 {
			sent = []TLV{{Type: wire.PP2_TYPE_AUTHORITY, Value: []byte(source.String())}}
		}
		text, err := Format(version, source, destination, sent...)
		require.NoError(t, err)
		header, tlvs, err := parse(text)
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprint(len(text), source, destination), fmt.Sprint(header.Size, header.Remote, header.Local))
		assert.Equal(t, sent, tlvs)
	}
}

func TestFormatOfOtherAddresses(t *testing.T) {
	for version, want := range map[int]string{1: "PROXY UNKNOWN\r\n", 2: version2("\x20\x00", "")} {
		text, err := Format(version, nil, nil)
		require.NoError(t, err)
		assert.Equal(t, want, string(text))
	}
	tcp := &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)}
	_, err := Format(3, tcp, tcp)
	assert.ErrorContains(t, err, "use 1 or 2")
	_, err = Format(1, tcp, tcp, TLV{})
	assert.ErrorContains(t, err, "need version 2")
	_, err = Format(2, tcp, &net.UnixAddr{Net: "unix"})
	assert.ErrorContains(t, err, "not two TCP or two Unix")
}

func TestTrustedSources(t *testing.T) {
	r, err := Trust(" 10.1.2.3/16,192.0.2.7 ,\r\n", "[2001:DB8::]/32 ::1", "::ffff:172.16.0.0/108, fe80::/10")
	require.NoError(t, err)
	for peer, want := range map[string]bool{
		"10.1.0.0": true, "10.2.0.0": false, "::ffff:10.1.9.9": true, "192.0.2.7": true, "192.0.2.8": false,
		"2001:db8:5::": true, "2001:db9::": false, "::1": true, "127.0.0.1": false,
		"172.31.0.1": true, "172.32.0.1": false, "fe80::1%eth0": true,
	} {
		assert.Equal(t, want, r.Expects(net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(peer), 1))), peer)
	}
	assert.False(t, r.Expects(&net.UnixAddr{}))

	r, err = Trust("Unix")
	require.NoError(t, err)
	assert.True(t, r.Expects(&net.UnixAddr{}))
	assert.False(t, r.Expects(&net.TCPAddr{IP: net.IPv6loopback}))
}

func TestMistakenSources(t *testing.T) {
	for source, says := range map[string]string{
		" , ": "no source", "localhost": "host names", "10.0.0/8": "not an IP address", "10.0.0.0/": "0 to 32",
		"::/129": "0 to 128", "10.0.0.0/255.0.0.0": "0 to 32", "10.0.0.1:80": "no port", "fe80::1%eth0": "no zone",
		"0.0.0.0": "0.0.0.0/0",
	} {
		_, err := Trust(source)
		assert.ErrorContains(t, err, says, source)
	}
}
