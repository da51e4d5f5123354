// Package setup works on a site's directory with no need of a running peer: it makes, backs up
// and restores one, and issues its invitations and tokens.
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

// Load reads a site's credentials and config.
func Load(dir sitedir.Dir) (*identity.Credentials, *config.Config, error) {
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

// Stop ends a site's peer if it runs, and then its workers on this machine with their tasks.
func Stop(ctx context.Context, dir string) error {
	const patience, poll = 10 * time.Second, 10 * time.Millisecond
	for start, asked := time.Now(), 0; ; time.Sleep(poll) {
		unlock, err := sitedir.Lock(sitedir.Dir(dir))
		locked, running := errors.AsType[*sitedir.LockedError](err)
		switch {
		case err == nil:
			return errors.Join(pool.StopAll(ctx, sitedir.Dir(dir).Workers()), unlock())
		case !running:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case locked.PID > 0 && locked.PID != asked:
			asked = locked.PID
			_ = syscall.Kill(locked.PID, syscall.SIGTERM)
		case locked.PID > 0 && time.Since(start) > patience:
			_ = syscall.Kill(locked.PID, syscall.SIGKILL)
		}
	}
}
