//go:build !amd64

package sandbox

// These are the numbers on arm64 and riscv64. Some machines that are not filtered have no such calls.
const sysSemop, sysSemtimedop = 193, 192

// legacyCalls is empty: the other machines that are filtered have only the newer forms.
func legacyCalls(bool) map[uint32]call { return map[uint32]call{} }

// legacyMoves has the one older form of moveCalls that arm64 keeps. On riscv64 its number is not in use.
func legacyMoves() map[uint32]call {
	const sysRenameat = 38
	return map[uint32]call{sysRenameat: moving(rename, naming{folder: 0, path: 1}, naming{folder: 2, path: 3}, absent)}
}
