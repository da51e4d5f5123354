package script

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

var slurmPattern = draft.Pattern(`%(\d{0,2})([AaJjNnstux%])`)

func (s *slurm) logs() (stdout, stderr string) {
	usual := "slurm-%j.out"
	if len(s.job.Array) > 0 {
		usual = "slurm-%A_%a.out"
	}
	s.stdin.Text = s.fill(s.stdin.Text)
	stdout = s.fill(cmp.Or(s.stdout.Text, usual))
	return stdout, cmp.Or(s.fill(s.stderr.Text), stdout)
}

// fill replaces Slurm's patterns in a file name, like %j, with Forage's placeholders or with fixed values.
func (s *slurm) fill(pattern string) string {
	if strings.EqualFold(pattern, "none") {
		return os.DevNull
	} else if strings.Contains(pattern, `\`) { // Slurm then replaces nothing
		return strings.ReplaceAll(pattern, `\`, "")
	}
	return slurmPattern().ReplaceAllStringFunc(pattern, func(match string) string {
		width, _ := strconv.Atoi(match[1 : len(match)-1])
		width = min(width, 10)
		letter := match[len(match)-1]
		if letter == 'a' && width > 1 && s.job.Array.Count() <= draft.MaxRows {
			column := "task" + strconv.Itoa(width)
			s.job.AddColumn(column, func(index int) string { return fmt.Sprintf("%0*d", width, index) })
			return "{" + column + "}"
		}
		zero := fmt.Sprintf("%0*d", width, 0)
		return map[byte]string{
			'A': draft.JobNumber, 'a': job.TaskPlaceholder, 'J': draft.TaskNumber, 'j': draft.TaskNumber, 'N': "node", 'n': zero,
			't': zero,
			's': "batch", 'u': userName(), 'x': s.fileName(), '%': "%",
		}[letter]
	})
}
