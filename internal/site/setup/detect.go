package setup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"forage/internal/site/config"
	"forage/internal/site/drivers"
	"forage/internal/site/sitedir"
	"forage/internal/wholefile"
	"forage/lrms"
)

// DetectNodes reads a site's batch system again, and brings the kinds of node in its config up to date. It returns what the
// admin should know of that. The rest of the file stays as it is.
func DetectNodes(ctx context.Context, dir sitedir.Dir) (notes []string, err error) {
	if !dir.HoldsSite() {
		return nil, sitedir.NoSiteError(dir)
	}
	if err := cmp.Or(sitedir.CheckOwner(dir), sitedir.CheckHost(dir)); err != nil {
		return nil, err
	}
	file, err := config.OpenForKinds(dir.Config())
	if err != nil {
		return nil, err
	}
	if !file.UsesBatch() {
		return nil, errors.New("this site has no batch system, so there is nothing to detect; " +
			"its machine is under [machine] in config.toml")
	}
	given := file.Batch.Settings
	given.Detection = &lrms.Detection{KeepKinds: true, GuestAccount: file.GuestSubmitter()}
	found, err := drivers.Detect(ctx, file.Driver, given)
	if err != nil {
		return nil, config.Locate(dir.Config(), err)
	}
	notes = append([]string{}, given.Detection.Notes...)
	text, err := file.WithKinds(found.Kinds, found.Seen)
	if err != nil || bytes.Equal(text, file.Text) {
		return notes, err
	}
	if err := replaceFile(dir.Config(), text); err != nil {
		return nil, fmt.Errorf("cannot write the kinds of node: %w; let the site's account write %s", err, dir.Config())
	}
	return notes, nil
}

// replaceFile gives a file new content and keeps its mode. A crash leaves either the old content or the new.
func replaceFile(path string, text []byte) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return wholefile.Write(path, text, info.Mode())
}
