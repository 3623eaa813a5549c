package contestant

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"time"

	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// Net is the standard library: a goroutine for each connection, a channel for
// tasks, and time.AfterFunc.
func Net() Contestant {
	kinds := Serving(ServeNet, workload.Echo, workload.UnixEcho, workload.TLSEcho, workload.Churn, workload.Idle, workload.Stream, workload.Framed,
		workload.Workers, workload.Broadcast, workload.BesideWorker, workload.BesideNet, workload.File, workload.HTTP,
		workload.Gateway, workload.GatewayAdapter, workload.GatewayPool, workload.GatewaySleep, workload.Proxy,
		workload.Flood, workload.DownloadPlain, workload.DownloadFile, workload.DownloadTLS, workload.Busy, workload.TimerBurst)
	kinds[workload.UDPEcho], kinds[workload.UDPBurst], kinds[workload.Dial] = serveNetPackets, serveNetPackets, dialNet
	for _, kind := range []workload.Kind{workload.Execute, workload.Submit, workload.Call} {
		kinds[kind] = runChannel
	}
	for _, kind := range []workload.Kind{workload.Timers, workload.TimerReset, workload.TimerLate} {
		kinds[kind] = runAfterFunc
	}
	return Contestant{Name: "net", Kinds: kinds}
}

// Listen listens through package net, under TLS if the job's kind has it.
func Listen(job workload.Job) (net.Listener, error) {
	var plain net.ListenConfig
	plain.SetMultipathTCP(false) // it is on by default, and slows accepting
	network, address := job.ListenAddr()
	listener, err := plain.Listen(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	if !job.Kind.Secure() {
		return listener, nil
	}
	config, err := wire.TLSConfig()
	return tls.NewListener(listener, config), err
}

// ServeNet serves a stream workload with a goroutine for each connection.
func ServeNet(job workload.Job) (Subject, error) {
	listener, err := Listen(job)
	if err != nil {
		return Subject{}, err
	}
	var serve func(net.Conn)
	switch job.Kind {
	case workload.HTTP:
		return ServeHTTP(listener, HTTPHandler(job)), nil
	case workload.Proxy:
		serve = func(conn net.Conn) { copyBothWays(conn, job.Upstream) }
	case workload.File, workload.DownloadFile:
		path, err := job.WriteFile(job.DownloadSize())
		if err != nil {
			return Subject{}, err
		}
		serve = func(conn net.Conn) { sendFiles(job, conn, path) }
	default:
		serve = netStream(job)
	}
	go func() {
		for {
			conn, err := listener.Accept()
			Must(err)
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	subject := ListeningAt(listener.Addr())
	if job.Kind.HasTasks() {
		runners := make([]Runner, job.Loops)
		for i := range runners {
			runners[i] = Runner{Execute: startChannel(), Schedule: func(delay time.Duration, task func()) { time.AfterFunc(delay, task) }}
		}
		subject.Measure = StartTasks(job, runners)
	}
	return subject, nil
}

func serveNetPackets(job workload.Job) (Subject, error) {
	packets, err := net.ListenPacket(job.ListenAddr())
	if err != nil {
		return Subject{}, err
	}
	conn := packets.(*net.UDPConn)
	send := func(to netip.AddrPort, p []byte) { _, _ = conn.WriteToUDPAddrPort(p, to) } // as if the network had lost it
	service := NewService(job, send, send)
	for range job.Loops {
		go func() {
			for buffer := make([]byte, workload.MaxDatagram); ; {
				n, from, err := conn.ReadFromUDPAddrPort(buffer)
				Must(err)
				service(from, buffer[:n])
			}
		}()
	}
	return ListeningAt(conn.LocalAddr()), nil
}
