package service

import (
	"strings"

	"forage/api"
	"forage/internal/apiwire"
	"forage/internal/client/remote"
	"forage/internal/peer/secrets"
	"forage/job"
)

// Secrets seals the values that come with a submission, and gives them to that job's running tasks and to nobody else.
type Secrets struct{ vault *secrets.Vault }

// seal moves a job's values into its spec.
func (s *Secrets) seal(j *api.Submission) error {
	size := 0
	for name, value := range j.SecretValues {
		size += len(name) + len(value)
		if strings.ContainsRune(value, 0) {
			return Refuse(api.CodeBadJob, "a secret holds a NUL byte, which no variable can; encode it, as with base64")
		}
	}
	if size > job.MaxSecretBytes {
		return Refuse(api.CodeBadJob, "the job's secrets take %s and the limit is %s; pass a key to the rest instead",
			job.FormatBytes(int64(size)), job.FormatBytes(job.MaxSecretBytes))
	}
	for _, name := range j.Secrets {
		if _, given := j.SecretValues[name]; !given {
			return Refuse(api.CodeBadJob, "the secret %s has no value; give one in secret_values", name)
		}
	}
	for _, destination := range j.Destinations {
		access, given := j.SecretValues[destination.Access]
		if destination.Access != "" && !given {
			return Refuse(api.CodeBadJob, "the access of %.200s has no value; give one in secret_values", destination.URL)
		} else if _, err := remote.JoinTarget(destination, access); err != nil {
			return Refuse(api.CodeBadJob, "%v", err)
		}
	}
	j.Sealed, j.SecretValues = s.vault.Seal(j.SecretValues), nil
	return nil
}

// OfTask returns the secrets that the calling task's job names. Any other values that it has are for the home alone.
func (s *Secrets) OfTask(c Caller) (apiwire.Secrets, error) {
	if c.task == nil {
		return apiwire.Secrets{}, Refuse(api.CodeBadRequest, "secrets are given only to the tasks of their job")
	}
	values, err := s.vault.Unseal(c.task.spec.Sealed)
	if err != nil {
		return apiwire.Secrets{}, Refuse(api.CodeBadJob, "%v", err)
	}
	given := apiwire.Secrets{Values: map[string]string{}}
	for _, name := range c.task.spec.Secrets {
		given.Values[name] = values[name]
	}
	return given, nil
}
