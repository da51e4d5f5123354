package job

import (
	"fmt"
	"slices"
	"strings"
)

// FetchesSecrets is the capability of a lender whose workers ask a task's home for its secrets.
const FetchesSecrets Capabilities = "secrets"

// SecretsVariable gives a task the names of its secrets, with spaces between them.
const SecretsVariable = "FORAGE_SECRETS"

const (
	maxSecrets = 100
	// MaxSecretBytes bounds the names and values of all of a job's secrets together.
	MaxSecretBytes = 64 << 10
	// maxSealedBytes leaves room for the encoding around those.
	maxSealedBytes = 2 * MaxSecretBytes
)

func validateSecrets(names []string) error {
	if len(names) > maxSecrets {
		return fmt.Errorf("the job has %d secrets and the limit is %d; put several in one variable", len(names), maxSecrets)
	}
	for i, name := range names {
		switch {
		case name == "" || len(name) > maxNameBytes || strings.Trim(name, wordLetters) != "":
			// The text is not quoted, since it may be a value that was given by mistake.
			return fmt.Errorf("secret %d is not named by a variable; give only the name, of letters, digits and _", i+1)
		case slices.Contains(names[:i], name):
			return fmt.Errorf("the secret %s is named twice; keep one", name)
		}
	}
	return nil
}
