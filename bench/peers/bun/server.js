// Bun's WebSocket server as a contestant. It speaks the protocol of
// contestant.Contestant.Command, and its argument is the job.
const job = JSON.parse(Bun.argv[2]);
const file = (name) => Bun.file(`${import.meta.dir}/${name}`);
const limit = 64 << 20;

function echo(socket, message) {
  socket.send(message);
}

function broadcast(socket, message) {
  if (message.length > 1) {
    server.publish("room", message);
  } else {
    socket.subscribe("room");
    socket.send(message);
  }
}

const server = Bun.serve({
  hostname: "127.0.0.1",
  port: 0,
  tls: job.kind === "wss" ? { cert: file("cert.pem"), key: file("key.pem") } : undefined,
  fetch(request) {
    if (!server.upgrade(request)) return new Response(null, { status: 400 });
  },
  websocket: {
    message: job.kind === "ws-broadcast" ? broadcast : echo,
    maxPayloadLength: limit,
    backpressureLimit: limit,
  },
});

// As the Go servers do, so that resident memory shows what connections hold.
if (job.memory) setInterval(() => Bun.gc(true), Math.max(job.Duration / 3e6, 10));

console.log(JSON.stringify({ Addr: `tcp://127.0.0.1:${server.port}`, PID: process.pid }));
await Bun.stdin.text();
process.exit(0);
