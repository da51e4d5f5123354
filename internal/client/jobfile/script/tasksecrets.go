package script

import (
	"os"
	"slices"
	"strings"

	"forage/job"
)

// This file is for a submitter that is itself a task with secrets, which must not store their values with another job.

// taskSecrets names the secrets of the task that this process is in.
func taskSecrets() []string { return strings.Fields(os.Getenv(job.SecretsVariable)) }

// HoldsTaskSecret reports whether a variable is one of this task's secrets, or whether its value contains one.
func HoldsTaskSecret(name, value string) bool {
	const shortest = 6 // a shorter value turns up by chance
	return slices.ContainsFunc(taskSecrets(), func(secret string) bool {
		held := os.Getenv(secret)
		return name == secret || len(held) >= shortest && strings.Contains(value, held)
	})
}
