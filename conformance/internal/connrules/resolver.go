package connrules

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
)

// mockResolver answers every question over a pipe, with the hosts' addresses.
func mockResolver(hosts ...netip.AddrPort) *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			query := make([]byte, 512)
			if n, err := server.Read(query); err == nil {
				answer := dnsAnswer(query[2:n], hosts)
				_, _ = server.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...)) // the resolver may have left
			}
		}()
		return client, nil
	}}
}

// dnsAnswer has a record for each host of the family that the query asks for.
func dnsAnswer(query []byte, hosts []netip.AddrPort) []byte {
	const headerSize, typeA, classInternet, pointer = 12, 1, 1, 0xc0
	nameEnd := headerSize + bytes.IndexByte(query[headerSize:], 0) + 1
	kind := query[nameEnd+1]
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(host netip.AddrPort) bool { return host.Addr().Is4() != (kind == typeA) })
	header := []byte{query[0], query[1], 0x85, 0x80, 0, 1, 0, byte(len(hosts)), 0, 0, 0, 0}
	answer := slices.Concat(header, query[headerSize:nameEnd+4])
	for _, host := range hosts {
		ip := host.Addr().AsSlice()
		answer = append(answer, pointer, headerSize, 0, kind, 0, classInternet, 0, 0, 0, 0, 0, byte(len(ip)))
		answer = append(answer, ip...)
	}
	return answer
}
