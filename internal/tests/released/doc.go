// Package released has only tests. They check that this version keeps what earlier ones released.
//
// Most compare the code with the records in testdata: exported names, commands, settings, routes, messages and a
// stored site. docs/compatibility.md says how a release adds to those records. TestBesideTheReleasedBinary goes
// further: it builds the last release from git history, and runs it against this version.
package released
