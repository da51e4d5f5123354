package jobfile

import (
	"maps"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"forage/internal/client/jobfile/draft"
	"forage/internal/client/jobfile/script"
)

// takeSecrets gives a job the values of its secrets, from the submitter's environment. It removes those variables from
// every other part of the job, where the script's batch system or a flag may have put them in clear.
func (b *Builder) takeSecrets(j *draft.Job) (values map[string]string, err error) {
	j.Secrets, values = slices.Compact(slices.Sorted(slices.Values(j.Secrets))), map[string]string{}
	maps.Copy(values, j.Accesses)
	for _, name := range j.Secrets {
		value, isSet := os.LookupEnv(name)
		switch before, _, hasValue := strings.Cut(name, "="); {
		case hasValue:
			return nil, j.At.Errorf("a secret's value must not be written out; export %s, and give only its name", before)
		case !isSet:
			return nil, j.At.Errorf("the secret %.40s is not in your environment; export it first, and give its name with no $",
				shownName(name))
		case !utf8.ValidString(value):
			return nil, j.At.Errorf("the secret %s is not UTF-8 text; encode it, as with base64", name)
		}
		values[name] = value
	}
	for _, entry := range slices.Backward(j.Env) { // of two entries with one name, the last counts
		name, value, _ := strings.Cut(entry, "=")
		mustSeal := script.HoldsTaskSecret(name, value) || b.SealsSecrets && script.IsSecret(name, value)
		if mustSeal && value != "" && !slices.Contains(j.Secrets, name) {
			j.Secrets, values[name] = append(j.Secrets, name), value
		}
	}
	isSecret := func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(j.Secrets, name)
	}
	j.Env, j.HomeEnv = slices.DeleteFunc(j.Env, isSecret), slices.DeleteFunc(j.HomeEnv, isSecret)
	for _, entry := range j.Env {
		if name, value, _ := strings.Cut(entry, "="); script.IsSecret(name, value) && value != "" {
			b.plan.Warn(draft.Place{},
				"%s looks like a secret, and is stored and shown in clear; pass it with --secret %[1]s instead", name)
		}
	}
	if len(values) == 0 {
		values = nil
	}
	return values, nil
}

// shownName hides what is more likely a value than a name, as after `--secret $TOKEN`.
func shownName(name string) string {
	if name != strings.ToUpper(name) || len(name) > 40 {
		return name[:min(len(name), 3)] + "..."
	}
	return name
}
