// Package e2e helps tests to drive the real forage binary, and decides which tests run.
//
// Tests come in three tiers:
//
//	go test -short ./...                 needs only Go, and never builds the binary
//	go test ./...                        adds the binary, and whichever outside programs are installed
//	FORAGE_TEST_SLOW=1 go test ./...     adds the slowest suites
//
// A test seldom has to name its tier. Binary, Need, Scripts and Isolated skip it under -short, and only the
// slowest suites call Slow. A test that this machine cannot run ends in Lacking, which skips it. CI sets
// FORAGE_REQUIRE_ALL=1, and then Lacking fails the test, so that nothing goes untested without anyone noticing.
//
// A package that uses Binary, Dir or Scripts must call Main from its TestMain. Most end-to-end tests are
// scripts, so start reading at Scripts.
package e2e
