package wire

import (
	"encoding/binary"
	"math/rand/v2"
)

// BulletinSize is the length of each message that the soak broadcasts.
const BulletinSize = 1024

// Bulletin returns the soak's nth broadcast, counting from one.
func Bulletin(n uint64) []byte {
	message := binary.BigEndian.AppendUint64(make([]byte, 0, BulletinSize), n)
	for random := rand.NewPCG(n, 0); len(message) < BulletinSize; {
		message = binary.BigEndian.AppendUint64(message, random.Uint64())
	}
	return message
}

// BulletinNumber returns which broadcast a message says it is.
func BulletinNumber(message []byte) uint64 { return binary.BigEndian.Uint64(message) }
