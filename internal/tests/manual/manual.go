// Package manual has the tests that keep the manual true. They run its commands, follow its links, and check that
// its generated pages match the code. To generate those pages again:
//
//	go generate ./internal/tests/manual
package manual

//go:generate go test . -count=1 -run IsCurrent -update
