package contestant

import (
	"net"
	"net/http"
	"strconv"

	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// HTTPHandler answers every request with the job's payload.
func HTTPHandler(job workload.Job) http.Handler {
	body, length := wire.Payload(job.Size), []string{strconv.Itoa(job.Size)}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		// The client has to know the whole response in advance.
		header := w.Header()
		header["Content-Length"], header["Content-Type"], header["Date"] = length, nil, nil
		_, _ = w.Write(body)
	})
}

// ServeHTTP runs net/http on a listener.
func ServeHTTP(listener net.Listener, handler http.Handler) Subject {
	go func() { Must(http.Serve(listener, handler)) }()
	return ListeningAt(listener.Addr())
}
