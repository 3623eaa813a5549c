// Package backendrules tests the interface backend.Backend, with no loop on top.
package backendrules
