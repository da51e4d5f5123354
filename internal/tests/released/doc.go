// Package released has only tests. They hold each version to what earlier ones exported, sent and
// stored, as recorded in testdata. docs/compatibility.md says how a release adds to that.
package released
