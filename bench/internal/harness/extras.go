package harness

import (
	"github.com/fairloop/fairloop/bench/internal/client"
	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// The processes that some workloads need besides a contestant and its client.
var (
	// upstream is the service that a gateway calls, and that a proxy relays to.
	upstream = contestant.Contestant{Name: "upstream", Kinds: contestant.Serving(contestant.ServeNet, workload.Echo)}

	// downloader is apart from the client, so that its work does not delay what that times.
	downloader = contestant.Contestant{Name: "downloader", Kinds: contestant.Serving(func(job workload.Job) (contestant.Subject, error) {
		measure, err := client.StartDownloads(job)
		return contestant.Subject{Measure: measure}, err
	}, workload.DownloadPlain, workload.DownloadFile, workload.DownloadTLS, workload.TimerBurst)}
)
