// Package style has only tests. They read all of the project's Go source, and hold it to the two rules
// for readers that no linter knows: no write is hidden in an if, and every package explains itself.
package style
