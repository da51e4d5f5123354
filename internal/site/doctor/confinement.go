package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"forage/api"
	"forage/internal/reach"
	"forage/internal/site/config"
	"forage/internal/site/sitepolicy"
	"forage/internal/task/account"
	"forage/internal/task/apptainer"
	"forage/internal/task/sandbox"
	"forage/internal/task/workerwire"
)

// switchesAccounts reports whether the peer can run tasks under accounts other than its own.
func switchesAccounts(settings *config.Config) bool {
	return os.Getuid() == 0 || settings.UsesBatch() && settings.Batch.Shared
}

// checkGuests says what holds other sites' tasks on the nodes that have been examined, and what those tasks can reach.
func checkGuests(ctx context.Context, settings *config.Config, nodes []sandbox.Examined) []api.Check {
	policy := sitepolicy.Confinement(settings)
	return []api.Check{
		checkConfinement(ctx, settings, &policy, nodes).named("confinement"),
		checkNetwork(settings, &policy, nodes).named("network"),
		checkImages(ctx, settings, &policy, nodes).named("images"),
		checkMounts(&policy, nodes).named("mounts"),
	}
}

// explained makes a finding of an error that ends with its advice, after a semicolon.
func explained(result func(detail, fix string) finding, where string, err error) finding {
	text := err.Error()
	end := strings.LastIndex(text, "; ")
	if end < 0 {
		return result(where+text, "see the peer's log")
	}
	return result(where+text[:end], text[end+2:])
}

func describeNode(node *sandbox.Examined) string {
	return fmt.Sprintf("%s (%s): ", node.Kind, node.Host())
}

func checkConfinement(ctx context.Context, settings *config.Config, policy *workerwire.Policy, nodes []sandbox.Examined) finding {
	guest, runsAs := settings.Lending.Account, "the peer's account"
	if switchesAccounts(settings) && guest != account.UserName(os.Getuid()) {
		runsAs = guest
		// The command id also finds accounts in LDAP and the like, which this program cannot read.
		if err := exec.CommandContext(ctx, "id", "-u", "--", guest).Run(); err != nil {
			return failed(fmt.Sprintf("this machine has no account %q", guest), "make that account, or change lending.account")
		}
	}
	if len(nodes) == 0 {
		return fine("no worker has examined a node yet; other sites' tasks run as %s", runsAs)
	}
	found := checkEach(nodes, func(node *sandbox.Examined) finding { return checkNode(node, policy) })
	found.detail += "; other sites' tasks run as " + runsAs
	return found
}

// checkEach returns the worst of the findings about some nodes, with the details of them all.
func checkEach(nodes []sandbox.Examined, check func(*sandbox.Examined) finding) finding {
	var details []string
	worst := fine("")
	for i := range nodes {
		found := check(&nodes[i])
		details = append(details, found.detail)
		if worst.result != api.CheckFailed && found.result != api.CheckPassed {
			worst = found
		}
	}
	worst.detail = strings.Join(details, "; ")
	return worst
}

func checkNode(node *sandbox.Examined, policy *workerwire.Policy) finding {
	const enable = "enable user namespaces, or Landlock (Linux 5.13 or later, with landlock in the boot option lsm=)"
	where := describeNode(node)
	walls, err := node.Walls(policy)
	if err != nil {
		return explained(failed, where+"it takes no guests, because ", err)
	}
	if walls.Sockets == sandbox.DeniedSockets && walls.Jail {
		return warned(where+"guests can make no Unix socket, which Python's pools and CUDA need",
			`give them a network of their own: allow network namespaces, and set confinement.reach to other than ["all"]`)
	} else if walls.Level == sandbox.Landlock && walls.Guard && !node.Node.Connects {
		return warned(where+"the worker may not trace its tasks, so their chmod and their Unix sockets can fail",
			"allow user namespaces there, or give the worker CAP_SYS_PTRACE, or set kernel.yama.ptrace_scope to 1")
	}
	switch walls.Level {
	case sandbox.NamespacesAndLandlock:
		return fine("%snamespaces and Landlock %d", where, walls.Landlock)
	case sandbox.Namespaces:
		return fine("%snamespaces, without Landlock", where)
	case sandbox.Landlock:
		if policy.NoNamespaces {
			return fine("%sLandlock %d, without namespaces", where, walls.Landlock)
		}
		return warned(fmt.Sprintf("%sLandlock %d, without namespaces (%s), so guests lack /tmp, terminals and System V IPC",
			where, walls.Landlock, node.Node.NoJails), "allow user namespaces there; see docs/security.md")
	case sandbox.SeparateAccount:
		return warned(where+"only a separate account holds other sites' tasks", enable)
	case sandbox.Unprotected:
		return warned(where+"other sites' tasks are not confined, and can read the site's key",
			enable+", and unset confinement.lend_without_landlock")
	}
	return warned(where+"it does not say how it confines", "upgrade forage there")
}

func checkNetwork(settings *config.Config, policy *workerwire.Policy, nodes []sandbox.Examined) finding {
	c := &settings.Confinement
	spans := c.Network && c.MultiNodeGuests && settings.UsesBatch() && switchesAccounts(settings)
	detail := "guests can reach " + strings.Join(c.Reach, ", ")
	switch {
	case !c.Network:
		detail = "guests can use neither TCP nor UDP"
	case reach.Unlimited(c.Reach):
		return warned("guests can reach all that their node can, the site's own network included",
			`set reach = ["public"] and multi_node_guests = false in [confinement], as new sites do`)
	case len(c.Reach) == 0:
		detail = "guests can reach only their own ports"
	}
	for _, node := range nodes {
		if walls, err := node.Walls(policy); err != nil {
			detail += "; " + describeNode(&node) + "no guests"
		} else if walls.Network == sandbox.GuardedNetwork {
			detail += "; " + describeNode(&node) + "by TCP only, since they have no network of their own"
		}
	}
	if spans {
		return warned(detail+"; but a guest of several nodes is not confined, and can reach everything",
			"set confinement.multi_node_guests = false, unless you mean to allow that")
	}
	return fine("%s", detail)
}

// checkImages starts a container on the peer's own machine, as a guest's would be started. Of other nodes it can only
// repeat what their workers have found.
func checkImages(ctx context.Context, settings *config.Config, policy *workerwire.Policy, nodes []sandbox.Examined) finding {
	program, missing := apptainer.Find(settings.Software.Apptainer)
	if settings.Software.Apptainer == "" || missing != nil && !filepath.IsAbs(settings.Software.Apptainer) {
		return skipped("the site has no Apptainer")
	}
	for _, node := range nodes {
		if _, noGuests := node.Walls(policy); noGuests != nil {
			continue
		} else if err := node.CheckImages(policy); err != nil {
			return explained(warned, describeNode(&node)+"it takes no guests with images, because ", err)
		}
	}
	if settings.Machine.Cores == 0 {
		return skipped("a worker tries Apptainer when a task with an image fails")
	}
	if err := cmp.Or(missing, tryContainer(ctx, program, settings.Lending.Account)); err != nil {
		return explained(failed, "", err)
	}
	return fine("%s can start a guest's container here", program)
}

func tryContainer(ctx context.Context, program, guestAccount string) error {
	home, err := os.MkdirTemp("", "forage-trial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	trial, err := apptainer.Trial(program, home, []string{"--userns"})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, apptainer.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, trial.Args[0], trial.Args[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = trial.Dir, trial.Env, time.Second
	if guest, err := sandbox.LookupAccount(guestAccount); err == nil && os.Chown(home, guest.UID, guest.GID) == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: guest.Credential()}
	}
	if printed, err := cmd.CombinedOutput(); err != nil {
		return apptainer.Fault(append(printed, err.Error()...))
	}
	return nil
}
