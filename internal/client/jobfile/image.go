package jobfile

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"forage/internal/client/images"
	"forage/internal/client/jobfile/draft"
	"forage/internal/client/remote"
	"forage/job"
)

// imagePath is where the container's image is put in the task's directory. Apptainer goes by its content, not its ending.
const imagePath = ".forage/image.sif"

// addImage makes the job's container image an input, and makes the job require Apptainer.
func (b *Builder) addImage(ctx context.Context, j *draft.Job) error {
	if j.Container.Text == "" {
		return nil
	}
	// The site's modules cannot be seen from inside a container.
	j.Conditions = slices.DeleteFunc(j.Conditions, func(condition string) bool {
		return strings.HasSuffix(condition, " in modules")
	})
	j.Image = imagePath
	j.Need("apptainer")
	return j.Container.At.Wrap(b.findImage(ctx, j, strings.TrimPrefix(j.Container.Text, "file://")))
}

func (b *Builder) findImage(ctx context.Context, j *draft.Job, image string) error {
	send := draft.Send{At: j.Container.At, Source: image, Path: imagePath}
	switch info, err := os.Stat(image); {
	case strings.HasPrefix(image, images.Scheme):
		return b.pullImage(ctx, j, image)
	case remote.IsURL(image) && remote.CheckScheme(image) != nil:
		return fmt.Errorf("only %s images are pulled; make a file with `apptainer pull image.sif %s`, and give --image image.sif",
			images.Scheme, remote.Redact(image))
	case remote.IsURL(image):
	case err == nil && info.IsDir():
		if err := images.CheckFolder(image); err != nil {
			return err
		}
		send.Image = true
	case err == nil:
		if below, inside := draft.Below(j.SentFolder, b.plan.Abs(image)); inside {
			j.Image, send.Path = below, below // the scan of the folder then skips it, so it is sent only once
		}
	case isInRegistry(image):
		return b.pullImage(ctx, j, images.Scheme+image)
	case strings.HasPrefix(image, ".") || strings.ContainsAny(image, ":/#"):
		return fmt.Errorf("there is no image file or folder %s; check its path, or put %s before the name of a registry's image",
			image, images.Scheme)
	default: // the name or CID of stored data
		j.Inputs = append(j.Inputs, job.Input{Path: imagePath, CID: image})
		return nil
	}
	j.Sends = append(j.Sends, send)
	return nil
}

// isInRegistry reports whether a name with no scheme has a tag or a registry's host, as Slurm's plug-ins take it. Any other is
// more likely a mistyped path, which no registry should be asked for.
func isInRegistry(image string) bool {
	first := image[:strings.IndexAny(image+"/", "/#:")]
	switch {
	case first == "" || first[0] == '.' || draft.OneOf(filepath.Ext(image), ".sif .simg .sqsh .img"):
		return false
	case strings.Contains(first, "."): // a host, which an image's name must follow
		return strings.ContainsAny(image, "/#")
	}
	return strings.ContainsAny(image, ":#")
}

var requiredArch = draft.Pattern(`\barch\s*==\s*["'](\w+)["']`)

// pullImage makes a registry's image an input, and keeps the job to the processor that the image is for.
func (b *Builder) pullImage(ctx context.Context, j *draft.Job, name string) error {
	ref, err := images.ParseReference(strings.Replace(name, "#", "/", 1)) // Pyxis writes a # after the registry
	if err != nil {
		return err
	}
	pulled := images.Pulled{Pinned: ref.String(), Arch: runtime.GOARCH}
	required := draft.All(append([]string{j.Require}, j.Conditions...)...)
	if named := requiredArch().FindAllStringSubmatch(required, 2); len(named) == 1 {
		pulled.Arch = named[0][1]
	}
	scan, source := b.Inputs.ScanStandIn, ref.String()
	if b.Servers == nil {
		b.plan.Note(nothingTried)
	} else if pulled, err = b.Servers.Pull(ctx, ref, pulled.Arch); err != nil {
		return err
	} else {
		scan, source = b.Inputs.Scan, pulled.Path
	}
	tree, err := scan(ctx, source)
	if err != nil {
		return err
	}
	input := job.Input{Path: imagePath, CID: tree.CID(), Size: tree.Size()}
	b.homeOffers() // which finds out whether the peer is old
	if !b.oldPeer {
		input.URL = pulled.Pinned
	}
	j.Inputs = append(j.Inputs, input)
	j.Need(fmt.Sprintf("arch == %q", pulled.Arch))
	return nil
}
