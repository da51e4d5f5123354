//go:build !amd64

package sandbox

// These are the numbers on arm64 and riscv64. Some machines that are not filtered have no such calls.
const sysSemop, sysSemtimedop = 193, 192

// legacyCalls is empty: the other machines that are filtered have only the newer forms.
func legacyCalls() map[uint32]call { return map[uint32]call{} }
