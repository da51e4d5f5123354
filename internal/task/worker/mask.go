package worker

import (
	"bytes"
	"cmp"
	"slices"
)

// leastMaskedBytes spares a value like "1" or "true", which a log may well hold for other reasons.
const leastMaskedBytes = 6

// mask replaces the values of secrets in a stream, however the stream is cut into parts.
type mask struct {
	// secrets has the longest first, since one may begin with another.
	secrets []maskedSecret
	// held is the end of what has come, for as long as it may be the start of a value.
	held []byte
}

type maskedSecret struct{ value, label []byte }

// newMask returns nil if no value is worth masking.
func newMask(values map[string]string) *mask {
	var m mask
	for name, value := range values {
		// A value that was read from a file may end in a newline, which a program need not print. A terminal doubles each.
		trimmed := bytes.TrimSpace([]byte(value))
		for _, form := range [...][]byte{trimmed, bytes.ReplaceAll(trimmed, []byte("\n"), []byte("\r\n"))} {
			if len(form) >= leastMaskedBytes {
				m.secrets = append(m.secrets, maskedSecret{form, []byte("[secret " + name + "]")})
			}
		}
	}
	if len(m.secrets) == 0 {
		return nil
	}
	slices.SortFunc(m.secrets, func(a, b maskedSecret) int {
		return cmp.Or(len(b.value)-len(a.value), bytes.Compare(a.label, b.label))
	})
	return &m
}

// apply returns what may be passed on now. With atEnd, it holds nothing back.
func (m *mask) apply(part []byte, atEnd bool) (masked []byte) {
	rest := slices.Concat(m.held, part)
	for len(rest) > 0 {
		i := slices.IndexFunc(m.secrets, func(s maskedSecret) bool {
			return s.value[0] == rest[0] && (bytes.HasPrefix(rest, s.value) || !atEnd && bytes.HasPrefix(s.value, rest))
		})
		if i < 0 {
			masked, rest = append(masked, rest[0]), rest[1:]
		} else if found := m.secrets[i]; len(rest) >= len(found.value) {
			masked, rest = append(masked, found.label...), rest[len(found.value):]
		} else {
			break
		}
	}
	m.held = bytes.Clone(rest)
	return masked
}
