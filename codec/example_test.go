//go:build linux

package codec_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"

	"github.com/fairloop/fairloop/codec"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

func ExampleNewHandler() {
	l, err := loop.New(loop.Config{})
	if err != nil {
		log.Fatal(err)
	}
	lines := codec.Line{MaxFrame: 1024}
	shout := codec.HandlerFunc(func(c *transport.Conn, line []byte) {
		_ = codec.Write(c, lines, bytes.ToUpper(line))
	})
	server, err := transport.Listen(l, "127.0.0.1:0", codec.NewHandler(lines, shout), transport.Config{})
	if err != nil {
		log.Fatal(err)
	}

	client, err := net.Dial("tcp", server.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprint(client, "one\r\ntwo\n")
	_, _ = io.CopyN(os.Stdout, client, 8)
	_ = client.Close()
	_ = l.Shutdown(context.Background())
	// Output:
	// ONE
	// TWO
}

// A PostgreSQL message is a type byte, and then a length that counts itself.
func ExampleLengthField() {
	postgres := codec.LengthField{Offset: 1, Size: 4, Adjust: -4}
	wire, err := codec.Append(nil, postgres, []byte("Q....SELECT 1\x00"))
	fmt.Printf("%q %v\n", wire, err)

	_, size, err := postgres.Decode(wire[:7], 0)
	fmt.Println(size, err)
	frame, size, err := postgres.Decode(wire, 7)
	fmt.Printf("%c %q %d %v\n", frame[0], frame[5:], size, err)
	// Output:
	// "Q\x00\x00\x00\rSELECT 1\x00" <nil>
	// 0 <nil>
	// Q "SELECT 1\x00" 14 <nil>
}
