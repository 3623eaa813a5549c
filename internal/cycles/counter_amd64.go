package cycles

// counter reads the time-stamp counter, without the fence that makes a clock slow.
func counter() uint64
