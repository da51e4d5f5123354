// Package setup does the work on a site's directory that needs no running peer.
//
//   - create.go makes a site, by founding a federation or joining one. setup.go works out its first config.
//   - detect.go brings the config's kinds of node up to date.
//   - backup.go and restore.go copy a site to one file and back.
//   - tokens.go issues invitations for sites, and tokens for machines.
//
// A command that makes a site either finishes or leaves nothing behind. It writes config.toml last, because that
// file is what marks a directory as a site.
package setup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"forage/identity"
	"forage/internal/peer/pool"
	"forage/internal/site/config"
	"forage/internal/site/sitedir"
)

// Load reads a site's credentials and config. It fails on any host but the one that runs the site's peer.
func Load(dir sitedir.Dir) (*identity.Credentials, *config.Config, error) {
	if err := sitedir.CheckHost(dir); err != nil {
		return nil, nil, err
	}
	credentials, err := identity.Load(string(dir))
	switch {
	case errors.Is(err, fs.ErrNotExist) && !dir.HoldsSite():
		return nil, nil, sitedir.NoSiteError(dir)
	case errors.Is(err, fs.ErrPermission):
		return nil, nil, fmt.Errorf("only the account that runs the site in %s may do this: %w", dir, err)
	case err != nil:
		return nil, nil, err
	}
	settings, err := config.Load(dir.Config())
	return credentials, settings, err
}

// Stop ends a site's peer if it runs, and then the site's workers on this machine with their tasks. The peer gets
// SIGTERM, and SIGKILL after ten seconds.
func Stop(ctx context.Context, dir string) error {
	const killAfter, poll = 10 * time.Second, 10 * time.Millisecond
	for start, signalled := time.Now(), 0; ; time.Sleep(poll) {
		unlock, err := sitedir.Lock(sitedir.Dir(dir))
		locked, running := errors.AsType[*sitedir.LockedError](err)
		switch {
		case err == nil:
			return errors.Join(pool.StopAll(ctx, sitedir.Dir(dir).Workers()), unlock())
		case !running:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case locked.PID > 0 && locked.PID != signalled:
			signalled = locked.PID
			_ = syscall.Kill(locked.PID, syscall.SIGTERM)
		case locked.PID > 0 && time.Since(start) > killAfter:
			_ = syscall.Kill(locked.PID, syscall.SIGKILL)
		}
	}
}
