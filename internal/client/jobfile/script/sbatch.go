package script

import (
	"slices"
	"strings"

	"forage/internal/client/jobfile/draft"
)

// This file reads a script for the look-alike of sbatch. That prints no warning, so it is stricter than `forage submit`.

const (
	// sbatchLeft are the options that the caller of ReadForSbatch deals with.
	sbatchLeft = "cluster clusters constraint exclude nodelist parsable partition quiet test-only verbose wait"
	// sbatchRefused are those that `forage submit` only warns of, though they decide when, where or as whom a job may run.
	sbatchRefused = "batch cluster-constraint deadline gid licenses nodefile reboot reservation uid"
)

// Option is one of sbatch's, under its long name. At is empty unless a directive has it.
type Option struct {
	At          draft.Place
	Name, Value string
}

// OptionForm is how an option is written.
type OptionForm struct {
	Name, Letter string
	// IsSwitch says that it takes a value only after an =.
	IsSwitch bool
}

// SbatchOptions lists all options of sbatch.
func SbatchOptions() (forms []OptionForm) {
	letters := map[string]string{}
	for letter, name := range slurmLetters {
		letters[name] = string(letter)
	}
	switches := strings.Fields(slurmSwitches)
	for _, name := range slurmOptions {
		forms = append(forms, OptionForm{name, letters[name], slices.Contains(switches, name)})
	}
	return forms
}

// ReadForSbatch adds a script's job to the plan. Each list of options overrides the directives and the lists before it. It
// returns the options that are for its caller, in that order. A dependency of "singleton" is among them, as an option of
// that name.
func ReadForSbatch(plan *draft.Plan, file *draft.File, overrides ...[]Option) (left []Option, err error) {
	plan.Format = Slurm
	b := newBatch(plan, file)
	b.job.FolderUse, b.isForLookAlike = draft.Live, true
	s := &slurm{batch: b, isForSbatch: true, overrides: overrides}
	err = b.read(file, s)
	return s.left, err
}

// applyOverrides is called after the directives.
func (s *slurm) applyOverrides() error {
	j := s.job
	for _, options := range s.overrides {
		s.memoryOption = ""
		for _, option := range options {
			switch option.Name {
			case "dependency":
				j.After, j.AfterAny, j.AfterFailure = nil, nil, nil
			case "export":
				j.Env = nil
			}
			if err := s.set(draft.Place{}, option.Name, option.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

// setForSbatch reports whether an option has been dealt with.
func (s *slurm) setForSbatch(at draft.Place, name, value string) (done bool, err error) {
	switch {
	case draft.OneOf(name, sbatchLeft):
		s.left = append(s.left, Option{at, name, value})
	case draft.OneOf(name, sbatchRefused):
		err = unsupported("--"+name, "leave it out, if the job can do without")
	case name == "no-requeue" || name == "requeue":
		s.job.NoRerunInPlace = name == "no-requeue"
	case name == "dependency":
		if strings.Contains(value, "aftercorr") {
			return true, unsupported("the dependency aftercorr", "a job can wait only for a whole array, with afterok:ID or afterany:ID")
		}
		kinds := strings.Split(value, ",")
		others := slices.DeleteFunc(slices.Clone(kinds), func(kind string) bool { return kind == "singleton" || kind == "" })
		if slices.Contains(kinds, "singleton") {
			s.left = append(s.left, Option{At: at, Name: "singleton"})
		}
		if len(others) > 0 {
			err = withName("--dependency", SlurmDependency(&s.job.Spec, strings.Join(others, ",")))
		}
	default:
		return false, nil
	}
	return true, err
}
