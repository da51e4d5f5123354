// Package guests tests, with the real binary, what a guest can and cannot do at each level of confinement, at a lender
// that is root and at one that is an ordinary user.
//
// programs.txtar runs ordinary programs. walls.txtar and reach.txtar try each line of the table in docs/security.md.
// The scripts in testdata/machines each need a machine with some fault or feature of its own.
//
// Every script runs in a world of its own (world_test.go), whose only network leads to mock servers. A level is had by
// hiding kernel features from the peer with a seccomp filter (without_test.go), so the worker must find that out as it
// would on a real node. .ci/kernels runs the same tests on older kernels.
package guests
