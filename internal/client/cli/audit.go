package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"forage/internal/client/console"
	"forage/internal/peer/audit"
	"forage/internal/site/sitedir"
	"forage/internal/words"
)

// maxAuditLines bounds the memory of one search.
const maxAuditLines = 200_000

func (a *app) searchAudit() *cobra.Command {
	var query audit.Query
	var covers period
	command := &cobra.Command{
		Use: "audit [FILE...]", Short: "Search the audit log",
		Long: "Search the site's audit log, or the given copies of it, which may end in .gz. The peer need not be running.\n" +
			"All lines of a task are shown if together they meet the conditions.",
		Example: "  forage audit --node c17 --pid 4242 --since 14d   # who ran that process?\n" +
			"  forage audit --user ann@alpha                    # where did this user's files go?",
		Args: cobra.ArbitraryArgs,
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&query.User, "user", "", "only this `user`, or user@site")
	flags.StringVar(&query.Site, "site", "", "only what came from this `site`, or went there")
	flags.StringVar(&query.Node, "node", "", "only tasks on the node of this `name`")
	flags.StringVar(&query.BatchJob, "batch-job", "", "only tasks in the batch job with this `ID`")
	flags.Var(console.CountFlag(&query.PID, 1), "pid", "only tasks that had this process")
	flags.StringVar(&query.Job, "job", "", "only the job with this `ID`")
	covers.addFlags(flags)
	return a.reporting(command, func(_ context.Context, paths []string) error {
		if err := covers.check(); err != nil {
			return err
		} else if len(paths) == 0 && !a.Dir.HoldsSite() {
			return sitedir.NoSiteError(a.Dir)
		} else if len(paths) == 0 {
			paths = []string{a.Dir.Audit()}
		}
		query.Since, query.Until = covers.since, covers.until
		lines := []*audit.Line{}
		damaged, err := audit.Search(paths, &query, func(line *audit.Line) error {
			lines = append(lines, line)
			if len(lines) > maxAuditLines {
				return fmt.Errorf("over %d lines match; narrow the search, as with --since", maxAuditLines)
			}
			return nil
		})
		switch {
		case errors.Is(err, fs.ErrPermission):
			return fmt.Errorf("%w; run this as root, or as the account that runs the peer", err)
		case err != nil:
			return err
		case damaged > 0 && len(lines) == 0:
			return fmt.Errorf("no line matches, but %s cannot be read as an audit log's; look at the file", words.Count(damaged, "line"))
		case damaged > 0:
			a.Warn([]string{words.Count(damaged, "line") + " of the log cannot be read, and may hold further events"})
		}
		return a.Result(lines, func() {
			rows := a.Table("TIME", "EVENT", "ID", "USER", "DETAILS")
			for _, line := range lines {
				rows.Row(line.Time.Local().Format(time.DateTime), string(line.Event), cmp.Or(line.ID, "-"), cmp.Or(line.User, "-"),
					auditDetails(line))
			}
			rows.Print()
			if len(lines) == 0 {
				a.Say("no line matches; check the spelling of each name, and that the log has not been rotated since")
			}
		})
	})
}

// auditDetails puts the rest of a line into a few words.
func auditDetails(line *audit.Line) string {
	var details []string
	add := func(label, value string) {
		if value != "" {
			details = append(details, label+" "+value)
		}
	}
	add("site", line.Site)
	add("job", line.Job)
	add("node", line.Node)
	add("batch job", line.BatchJob)
	add("as", line.Account)
	add("command", line.Command)
	add("script", line.Script)
	add("sha256", line.SHA256)
	add("processes", strings.Trim(fmt.Sprint(line.PIDs), "[]"))
	for _, input := range line.Inputs {
		add("input", strings.TrimSpace(input.Path+" "+input.CID))
	}
	for _, mount := range line.Mounts {
		add("mount", mount)
	}
	add("secrets", strings.Join(line.Secrets, " "))
	add("file", line.CID)
	add("key", line.Key)
	add("by", line.By)
	add("cause", line.Cause)
	if line.ExitCode != nil {
		add("exit code", fmt.Sprint(*line.ExitCode))
	}
	if line.Reason != nil {
		add("reason", *line.Reason)
	}
	return strings.Join(details, ", ")
}
