package submit

import (
	"cmp"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"forage/internal/client/jobfile/draft"
)

// MakeFolders makes the folders that will get a plan's results, so that a path that cannot be written is reported
// before the job is submitted.
func MakeFolders(plan *draft.Plan) error {
	made := map[string]bool{"": true}
	for _, j := range plan.Jobs {
		if made[j.Folder] || j.InPlace {
			continue
		}
		if err := cmp.Or(os.MkdirAll(j.Folder, 0o777), unix.Access(j.Folder, unix.W_OK)); err != nil {
			return fmt.Errorf("the results cannot be written to %s: %w; name another folder with --to", j.Folder, err)
		}
		made[j.Folder] = true
	}
	return nil
}
