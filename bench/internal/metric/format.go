package metric

import (
	"math"
	"strconv"
)

// Sizes in bytes.
const (
	KiB = 1 << 10
	MiB = 1 << 20
)

// FormatValue keeps about three digits.
func FormatValue(v float64) string {
	switch size := math.Abs(v); {
	case size >= 1e6:
		return FormatValue(v/1e6) + "M"
	case size >= 1e4:
		return FormatValue(v/1e3) + "k"
	case size >= 99.95 || v == 0:
		return strconv.FormatFloat(v, 'f', 0, 64)
	case size >= 9.995:
		return strconv.FormatFloat(v, 'f', 1, 64)
	default:
		return strconv.FormatFloat(v, 'f', 2, 64)
	}
}

// FormatCount puts commas between the thousands.
func FormatCount(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// FormatSize uses the largest unit that divides n.
func FormatSize(n int) string {
	switch {
	case n%MiB == 0:
		return FormatCount(n/MiB) + " MiB"
	case n%KiB == 0:
		return FormatCount(n/KiB) + " KiB"
	default:
		return FormatCount(n) + " B"
	}
}
