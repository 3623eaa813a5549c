// Gateway is a push gateway behind a load balancer: PROXY headers, TLS, a slow login, rooms,
// heartbeats and a goodbye. A client sends "NAME PASSWORD ROOM", and then lines for that room.
package main

import (
	"cmp"
	"crypto/subtle"
	"flag"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/fairloop/fairloop/codec"
	"github.com/fairloop/fairloop/examples/internal/example"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/proxyproto"
	"github.com/fairloop/fairloop/transport"
)

var (
	sources   = flag.String("proxy-protocol", "127.0.0.1", "the load balancers' `addresses`: CIDR[,CIDR]")
	password  = flag.String("password", "open-sesame", "everyone's password")
	loginTime = flag.Duration("login-timeout", 5*time.Second, "how long a client has to log in")
	heartbeat = flag.Duration("heartbeat", 30*time.Second, "ping a client that is silent this long")
	patience  = flag.Duration("read-timeout", 90*time.Second, "drop a client that is silent this long")
	loadTLS   = example.TLSFlags()
)

func main() { example.Main(example.Program{Addr: "tcp://127.0.0.1:7004", Listen: listen}) }

func listen(loops loop.Set, addr string) (net.Addr, error) {
	balancers, trustErr := proxyproto.Trust(*sources)
	secure, tlsErr := loadTLS()
	if err := cmp.Or(trustErr, tlsErr); err != nil {
		return nil, err
	}
	handler := codec.NewHandler(codec.Line{MaxFrame: 4 << 10}, &gateway{rooms: map[string]*transport.Group{}})
	options := transport.Options{ReadIdle: *heartbeat, ReadTimeout: *patience, MaxOutput: 4 << 20}
	return example.Serve(loops, addr, handler, transport.Config{Preface: balancers, TLS: secure, Options: options})
}

// authenticate stands for a call to a database, which must not run on a loop.
func authenticate(given string) bool {
	time.Sleep(20 * time.Millisecond)
	return subtle.ConstantTimeCompare([]byte(given), []byte(*password)) == 1
}

type gateway struct {
	mu    sync.Mutex
	rooms map[string]*transport.Group
}

// A user is the state of a connection that has logged in.
type user struct {
	name, roomName string
	room           *transport.Group
}

func (*gateway) OnOpen(c *transport.Conn)     { c.CloseAfter(*loginTime, nil) }
func (*gateway) OnReadIdle(c *transport.Conn) { fmt.Fprintln(c, "PING") }

func (*gateway) OnDrain(c *transport.Conn) {
	fmt.Fprintln(c, "* goodbye, please reconnect")
	c.CloseWhenDone()
}

func (g *gateway) OnFrame(c *transport.Conn, line []byte) {
	text := example.Harmless(line)
	switch u, loggedIn := c.State().(*user); {
	case strings.EqualFold(strings.TrimSpace(text), "PONG"): // any input shows that it is alive
	case !loggedIn:
		g.logIn(c, strings.Fields(text))
	default:
		if err := u.room.Broadcast(fmt.Appendf(nil, "<%s> %s\n", u.name, text)); err != nil {
			fmt.Fprintln(c, "* not sent:", err)
		}
	}
}

func (g *gateway) logIn(c *transport.Conn, words []string) {
	resume := c.Suspend() // later lines wait for the verdict
	go func() {
		if len(words) != 3 || !authenticate(words[1]) {
			fmt.Fprintln(c, "* log in with NAME PASSWORD ROOM")
			_ = c.Close() // the client may have gone
			return
		}
		admit := func() {
			g.enter(c, words[0], words[2])
			resume()
		}
		if err := c.Loop().Execute(admit); err != nil {
			c.AbortWithError(err)
		}
	}()
}

func (g *gateway) enter(c *transport.Conn, name, roomName string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if room := cmp.Or(g.rooms[roomName], new(transport.Group)); room.Join(c) {
		g.rooms[roomName] = room
		c.SetState(&user{name, roomName, room})
		c.CloseAfter(0, nil)
		fmt.Fprintf(c, "* welcome, %s at %v\n", name, c.RemoteAddr())
	}
}

// OnClose forgets an empty room. The connection has already left it.
func (g *gateway) OnClose(c *transport.Conn, _ error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if u, loggedIn := c.State().(*user); loggedIn && g.rooms[u.roomName] == u.room && u.room.Len() == 0 {
		delete(g.rooms, u.roomName)
	}
}
