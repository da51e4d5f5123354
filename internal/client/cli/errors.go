package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"syscall"

	"github.com/spf13/cobra"

	"forage/api"
	"forage/internal/client/console"
	"forage/internal/site/sitedir"
)

// exitStatus ends the program with a status and no further message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// interrupted is the status that a shell gives to a program that Ctrl-C has ended.
const interrupted exitStatus = 128 + exitStatus(syscall.SIGINT)

// report prints an error, and returns the exit status for it.
func (a *app) report(command *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if _, wrong := errors.AsType[console.UsageError](err); wrong || !a.Started {
		a.Say("%v; see `%s --help`", err, command.CommandPath())
		return 2
	}
	a.Say("%v", a.explain(err))
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status == http.StatusBadRequest {
		return 2
	}
	return 1
}

// explain replaces an error that says only that the peer is unreachable with one that says why, and what to do.
// Other errors stay as they are.
func (a *app) explain(err error) error {
	if refusal, refused := errors.AsType[*api.Error](err); refused && refusal.Code == api.CodeHomeAway {
		return refusal
	}
	switch {
	case !errors.Is(err, api.ErrUnreachable) || a.tunnel != nil || a.taskSocket() != "":
		return err
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("you may not reach the site in %s; ask its admin to let others enter that directory", a.Dir)
	case !a.Dir.HoldsSite():
		return sitedir.NoSiteError(a.Dir)
	}
	if elsewhere := sitedir.CheckHost(a.Dir); elsewhere != nil {
		return elsewhere
	}
	switch {
	case (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED)) && a.Dir.IsService():
		return fmt.Errorf("the peer of the site in %s is not running; its admin starts it with %s", a.Dir, a.howToStart())
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("the peer of the site in %s is not running; start it with `forage serve --dir %s`",
			a.Dir, console.ShellWord(string(a.Dir)))
	default:
		return fmt.Errorf("%w; once it is back, see in `forage jobs` or `forage data ls` what it had stored, and try again", err)
	}
}

// howToStart returns the command that starts this site's peer, in quotes for a message.
func (a *app) howToStart() string {
	if a.Dir.IsService() {
		return "`sudo systemctl enable --now forage`"
	}
	return "`forage serve" + a.DirArgument() + "`"
}

// isRefusal reports whether the peer has turned down one request, and may yet grant the next.
func isRefusal(err error) bool {
	_, refused := errors.AsType[*api.Error](err)
	return refused && !errors.Is(err, api.ErrUnreachable)
}
