// Package manual holds the tests that keep the manual true: they run its commands, follow its links,
// and compare with the code the parts that are made from it. To make those again:
//
//	go generate ./internal/tests/manual
package manual

//go:generate go test . -count=1 -run IsCurrent -update
