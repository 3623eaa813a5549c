//go:build !linux

package sys

import (
	"errors"
	"net/netip"
	"syscall"

	"github.com/fairloop/fairloop/backend"
)

// No loop starts on other systems, so nothing calls these. They let the transport
// compile there, and are documented with their Linux counterparts.

func Configure(int32, bool, backend.Options) error             { return errors.ErrUnsupported }
func NewStream(netip.AddrPort) (int32, error)                  { return -1, errors.ErrUnsupported }
func Connect(int32, netip.AddrPort, string) error              { return errors.ErrUnsupported }
func ConnectResult(int32) error                                { return errors.ErrUnsupported }
func Duplicate(syscall.Conn) (int32, error)                    { return -1, errors.ErrUnsupported }
func SendPair(_ int32, _, _ []byte) (int, syscall.Errno)       { return 0, syscall.ENOSYS }
func CloseWrite(int32) syscall.Errno                           { return syscall.ENOSYS }
func SendFile(_, _ int32, _ int64, _ int) (int, syscall.Errno) { return 0, syscall.ENOSYS }
func ReadAt(int32, []byte, int64) (int, syscall.Errno)         { return 0, syscall.ENOSYS }
func Close(int32)                                              {}
func ResetOnClose(int32)                                       {}
func Unacknowledged(int32) int                                 { return 0 }
func LocalAddress(int32) netip.AddrPort                        { return netip.AddrPort{} }
func PeerAddress(int32) netip.AddrPort                         { return netip.AddrPort{} }
func PeerPath(int32) string                                    { return "" }
