package condor

import (
	"strings"

	"forage/internal/client/jobfile/draft"
)

// statement is a line of a submit file, together with the lines that continue it.
type statement struct {
	at draft.Place
	// keyword is in lower case. It is "" if the statement assigns value to name.
	keyword, name, value string
	// comment is the end of value, if that looks like a comment and was kept.
	comment string
}

var (
	assignment  = draft.Pattern(`^(\+?[\w.]+)\s*(@?=)\s*(.*)$`)
	keywordLine = draft.Pattern(`(?i)^(queue|if|elif|else|endif|include|error|warning)(?:$|[\s:]+(.*))`)
	// openList matches a queue line whose list goes on in the next lines.
	openList = draft.Pattern(`(?i)\b(in|from|matching)\b[^(]*\([^)]*$`)
)

func parseFile(file *draft.File) ([]statement, error) {
	return parse(file.At(1), strings.Split(file.Text, "\n"))
}

// parse divides lines into statements. at is the place of the first line.
func parse(at draft.Place, lines []string) (statements []statement, err error) {
	first := at.Line
	for i := 0; i < len(lines); i++ {
		line := strings.TrimSpace(lines[i])
		at.Line = first + i
		if line == "" || line[0] == '#' {
			continue
		}
		for strings.HasSuffix(line, `\`) && i+1 < len(lines) {
			i++
			if !strings.HasPrefix(strings.TrimSpace(lines[i]), "#") {
				line = line[:len(line)-1] + strings.TrimSpace(lines[i])
			}
		}
		if strings.ContainsAny(line, "“”‘’\u00a0") {
			line = draft.Plain(line)
		}
		// A value may go on for several lines, up to one that begins with closer.
		s, closer := statement{at: at}, ""
		if parts := assignment().FindStringSubmatch(line); parts != nil {
			s.name, s.value = parts[1], parts[3]
			if parts[2] == "@=" {
				closer, s.value = "@"+s.value, ""
			}
			s.cutComment()
		} else if parts := keywordLine().FindStringSubmatch(line); parts != nil {
			s.keyword = strings.ToLower(parts[1])
			s.value, _ = cutComment(parts[2])
			if s.keyword == "queue" && openList().MatchString(s.value) {
				closer = ")"
			}
		} else {
			return nil, at.Errorf("%.60q is neither NAME = VALUE nor a queue line; "+
				"put # before a comment, and \\ at the end of a line that goes on", line)
		}
		if closer != "" {
			if i, err = s.takeBlock(lines, i+1, closer); err != nil {
				return nil, err
			}
		}
		statements = append(statements, s)
	}
	return statements, nil
}

// cutComment drops a comment from the end of an assignment. HTCondor knows no such comments, but files have them. They stay in
// the values in which they would have changed what runs.
func (s *statement) cutComment() {
	value, comment := cutComment(s.value)
	if draft.OneOf(strings.ToLower(s.name), "arguments args shell") && !strings.HasPrefix(value, `"`) {
		s.comment = comment
	} else {
		s.value = value
	}
}

// takeBlock adds lines to the statement's value until one begins with closer, and returns the index of that line.
func (s *statement) takeBlock(lines []string, from int, closer string) (int, error) {
	for i := from; i < len(lines); i++ {
		if strings.HasPrefix(strings.TrimSpace(lines[i]), closer) {
			if closer == ")" {
				s.value += "\n" + strings.Join(lines[from:i], "\n") + "\n)"
			} else {
				s.value = strings.TrimSpace(strings.Join(lines[from:i], " "))
			}
			return i, nil
		}
	}
	return 0, s.at.Errorf("what opens here is not closed; end it with a line that has only %s", closer)
}

// cutComment splits a value at a # that follows a space and is outside double quotes.
func cutComment(value string) (kept, comment string) {
	quoted := false
	for i := range len(value) {
		if value[i] == '"' {
			quoted = !quoted
		} else if value[i] == '#' && !quoted && (i == 0 || value[i-1] == ' ' || value[i-1] == '\t') {
			return strings.TrimSpace(value[:i]), value[i:]
		}
	}
	return value, ""
}
