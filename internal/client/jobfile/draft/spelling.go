package draft

import (
	"slices"
	"strings"
)

// Placeholder matches {NAME}, and also a shell's ${NAME}, which is none.
var Placeholder = Pattern(`\$?\{([\pL\p{Nd}_]+)\}`)

// SpellAsColumns rewrites each placeholder that differs from one of the table's columns only in its case.
func (j *Job) SpellAsColumns() (err error) {
	j.Command, j.Env, j.Outputs = slices.Clone(j.Command), slices.Clone(j.Env), slices.Clone(j.Outputs)
	texts := j.varyingTexts()
	for i := range j.Inputs {
		texts = append(texts, &j.Inputs[i].Path)
	}
	for _, text := range texts {
		*text = Placeholder().ReplaceAllStringFunc(*text, func(written string) string {
			name := strings.Trim(written, "{}")
			if name == "task" || slices.Contains(j.Table.Columns, name) {
				return written
			}
			alike := slices.DeleteFunc(slices.Clone(j.Table.Columns), func(column string) bool { return !strings.EqualFold(column, name) })
			switch {
			case len(alike) == 1:
				return "{" + alike[0] + "}"
			case len(alike) > 1:
				err = j.At.Errorf("%s could be {%s} or {%s}; write it as the heading does", written, alike[0], alike[1])
			case strings.EqualFold(name, "task"):
				return "{task}"
			}
			return written
		})
	}
	return err
}
