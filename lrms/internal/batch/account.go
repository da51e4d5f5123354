package batch

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
)

// accountPattern refuses a name that a command would read as an option, or sudo as a user ID.
var accountPattern = Pattern(`^\w[\w.@-]*$`)

func checkAccountName(account string) error {
	switch {
	case Own(account):
		return nil
	case account == "root":
		return fmt.Errorf("the peer runs as %s and submits nothing as root; use another account", Self())
	case !accountPattern().MatchString(account):
		return fmt.Errorf("%q is not the name of an account", account)
	}
	return nil
}

func (d *Driver) sudoPrograms() ([]string, error) {
	var paths []string
	for _, program := range d.traits.Sudo {
		path, err := d.traits.Runner.Find(program)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

// SudoRule implements lrms.Batch. SETENV lets through the variables that say where the batch system is.
func (d *Driver) SudoRule(peer, runAs string) (string, error) {
	paths, err := d.sudoPrograms()
	if err != nil {
		return "", err
	}
	// The rule also covers `forage deliver`, with which the peer writes results into their owners' folders.
	self, err := os.Executable()
	return fmt.Sprintf("%s ALL=(%s) NOPASSWD:SETENV: %s, %s deliver", peer, runAs, strings.Join(paths, ", "), self), err
}

// CheckAccount implements lrms.Batch.
func (d *Driver) CheckAccount(ctx context.Context, account string) error {
	if err := checkAccountName(account); err != nil {
		return err
	}
	if !Own(account) {
		if err := d.checkSudo(ctx, account); err != nil {
			return err
		}
	}
	if d.traits.Spools {
		spool := d.spool("check-" + rand.Text())
		defer os.Remove(string(spool))
		if err := d.makeSpool(ctx, spool, account); err != nil {
			return err
		}
	}
	if d.traits.Check != nil {
		return d.traits.Check(ctx, account)
	}
	return nil
}

// checkSudo checks that sudo lets the peer act as an account. Where it can, it runs each program with a harmless
// argument, because `sudo -l` also accepts a rule that lacks SETENV.
func (d *Driver) checkSudo(ctx context.Context, account string) error {
	for _, program := range d.traits.Sudo {
		check := Command{Args: []string{program, d.traits.Harmless}, Account: account}
		if d.traits.Harmless == "" {
			path, _ := d.traits.Runner.Find(program)
			check = Command{Args: []string{"sudo", "-n", "-l", "-u", account, path}}
		}
		if _, err := d.traits.Runner.Run(ctx, check); err != nil {
			return d.denied(account, err)
		}
	}
	return nil
}

// explainSudo is for a submit that failed with a message from sudo. It adds the sudoers rule to the error, unless
// a check shows that the rule is in order.
func (d *Driver) explainSudo(ctx context.Context, account string, err error) error {
	if d.traits.Harmless == "" {
		return d.denied(account, err)
	}
	return cmp.Or(d.checkSudo(ctx, account), err)
}

func (d *Driver) denied(account string, cause error) error {
	rule, err := d.SudoRule(Self(), account)
	if err != nil {
		return err
	}
	return fmt.Errorf("the peer cannot submit as %s: %w; an admin can add that account to the peer's rule in "+
		"/etc/sudoers.d/forage, or add the line `%s`",
		account, cause, rule)
}
