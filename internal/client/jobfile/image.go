package jobfile

import (
	"os"
	"slices"
	"strings"

	"forage/internal/client/jobfile/draft"
	"forage/job"
)

// imagePath is where the container's image is put in the task's directory.
const imagePath = ".forage/image.sif"

// addImage makes the job's container image an input, and makes the job require Apptainer.
func addImage(plan *draft.Plan, j *draft.Job) error {
	at, image := j.Container.At, strings.TrimPrefix(j.Container.Text, "file://")
	if image == "" {
		return nil
	}
	info, err := os.Stat(image)
	looksLikePath := strings.HasPrefix(image, "/") || strings.HasPrefix(image, ".") ||
		strings.Contains(image, "/") && strings.HasSuffix(image, ".sif") && !strings.Contains(image, ":")
	switch {
	case err == nil && info.IsDir():
		return at.Errorf("the image %s is a folder; "+
			"make a file of it with `apptainer build image.sif %[1]s`, and give --image image.sif", image)
	case err == nil:
		j.Image = imagePath
		if below, inside := draft.Below(j.SentFolder, plan.Abs(image)); inside {
			j.Image = below // the scan of the folder then skips it, so it is sent only once
		}
		j.Sends = append(j.Sends, draft.Send{At: at, Source: image, Path: j.Image})
	case looksLikePath:
		return at.Errorf("there is no image file %s; check its path", image)
	case strings.ContainsAny(image, ":/#"):
		if !strings.Contains(image, "://") {
			image = "docker://" + strings.Replace(image, "#", "/", 1)
		}
		return at.Errorf("%s is in a registry, which sites do not contact; "+
			"make a file with `apptainer pull image.sif %[1]s`, and give --image image.sif", image)
	default: // the name or CID of stored data
		j.Image, j.Inputs = imagePath, append(j.Inputs, job.Input{Path: imagePath, CID: image})
	}
	// The site's modules cannot be seen from inside a container.
	j.Conditions = slices.DeleteFunc(j.Conditions, func(condition string) bool {
		return strings.HasSuffix(condition, " in modules")
	})
	j.Need("apptainer")
	return nil
}
