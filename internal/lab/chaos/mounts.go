package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"forage/api"
	"forage/internal/mount"
	"forage/job"
)

// allShowMounts reports whether this machine lets the sites run tasks with mounts.
func (r *run) allShowMounts(ctx context.Context) bool {
	sites, err := r.net.Sites[0].Client.Sites(ctx, "")
	unable := func(kind api.Kind) bool { return !slices.Contains(kind.Capabilities, string(job.ShowsMounts)) }
	return err == nil && !slices.ContainsFunc(sites, func(site api.Site) bool { return slices.ContainsFunc(site.Kinds, unable) })
}

// mountContent spans several blocks, so that a fault can fall between two reads of one file.
func mountContent(o *order) []byte {
	return bytes.Repeat(content(o), 3*mount.BlockBytes/len(content(o)))
}

func (r *run) mountOf(o *order) string {
	folder, _ := mount.Resolve(filepath.Join(r.filesDir(), o.spec.Name+".mount"))
	return folder
}

// fillMount makes a job's mount, and gives it to the job.
func (r *run) fillMount(o *order) error {
	folder, in := r.mountOf(o), mountContent(o)
	o.spec.Mounts = []job.Mount{{Path: folder, Writable: true, Size: int64(len(in))}}
	o.spec.Env = append(o.spec.Env, "MOUNT="+folder)
	return errors.Join(os.Mkdir(folder, 0o755),
		os.WriteFile(filepath.Join(folder, "in"), in, 0o644), os.WriteFile(filepath.Join(folder, "junk"), nil, 0o644))
}

// compareMount looks at once, since a job ends only after its changes have come back.
func (r *run) compareMount(a *jobRecord, o *order) {
	folder := r.mountOf(o)
	names, _ := filepath.Glob(filepath.Join(folder, "*")) // the pattern is valid
	if out, _ := os.ReadFile(filepath.Join(folder, "out")); !bytes.Equal(out, mountContent(o)) {
		a.damage = "what it copied in its mount differs from the original"
	} else if len(names) != 2 {
		a.damage = fmt.Sprintf("its mount should hold only in and out, and holds %q", names)
	} else {
		a.mounted = true
		_ = os.RemoveAll(folder)
	}
}
