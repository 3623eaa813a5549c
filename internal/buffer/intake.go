package buffer

const (
	// MaxRead is the size of a backend's buffer for large reads.
	MaxRead = 256 << 10
	// From soleRead bytes up, sharing a round saves less than leaving the cache costs.
	soleRead = 32 << 10
)

// An Intake counts the input of one round, which ends early so that replies leave
// while they are still in cache. It is not goroutine-safe.
type Intake struct{ bytes int }

// Add counts one read.
func (i *Intake) Add(n int) {
	if i.bytes += n; n >= soleRead {
		i.bytes = MaxRead
	}
}

// Full reports whether the round should read no more.
func (i *Intake) Full() bool { return i.bytes >= MaxRead }
