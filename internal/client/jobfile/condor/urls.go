package condor

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"forage/internal/client/jobfile/draft"
	"forage/internal/client/remote"
)

// amazonHost matches the two ways in which HTCondor's s3:// URLs name a server of Amazon's, with the bucket before or after it.
var amazonHost = draft.Pattern(`^s3://(?:([^/]+)\.s3|s3)(?:[.-][a-z0-9-]+)?\.amazonaws\.com/`)

// plainURL returns a URL as Forage writes it. Any other text stays as it is.
func plainURL(text string) string {
	if host := amazonHost().FindStringSubmatch(text); host != nil {
		return "s3://" + strings.TrimPrefix(host[1]+"/", "/") + text[len(host[0]):]
	}
	return text
}

// outputDestination sends the outputs to a URL. Logs, and outputs that transfer_output_remaps has given a URL, go where they
// would have, unless the job returns all that it writes.
func (d *description) outputDestination(value draft.Mention) error {
	j, url := d.job, plainURL(value.Text)
	switch {
	case j.WorkDir != "" && (j.ReturnChanged || !draft.IsOnServer(url)):
		return value.At.Errorf("with initialdir, output_destination needs a server's URL and a list in transfer_output_files")
	case !draft.IsOnServer(url):
		j.Folder = d.plan.Abs(draft.WithoutFileScheme(url))
		return nil
	case j.ReturnChanged:
		return d.plan.AddURLOutput(j, value.At, "", draft.AsFolder(url))
	}
	for _, output := range j.Outputs {
		if slices.ContainsFunc(j.Targets, func(target remote.Target) bool { return target.Path == output }) {
			continue
		}
		name, _ := filepath.Rel(filepath.Clean(j.WorkDir), output)
		if err := d.plan.AddURLOutput(j, value.At, output, draft.BelowURL(url, name)); err != nil {
			return err
		}
	}
	return nil
}

// mirroredImage matches the folders of CVMFS that hold unpacked copies of registries' images.
var mirroredImage = draft.Pattern(
	`^/cvmfs/(?:singularity\.opensciencegrid\.org/|unpacked\.cern\.ch/(?:registry\.hub\.docker\.com/)?)([^.].*?)/?$`)

// container reads the image. One that is named by its copy in CVMFS comes from its registry, unless this machine has that copy.
func (d *description) container() {
	docker, other := d.get("dockerimage"), d.get("containerimage", "my.singularityimage")
	name := strings.Trim(other.Text, `"`)
	switch mirrored := mirroredImage().FindStringSubmatch(name); {
	case docker.Text != "":
		docker.Text = "docker://" + strings.TrimPrefix(strings.Trim(docker.Text, `"`), "docker://")
		d.job.Container = docker
	case mirrored != nil && !exists(name) && filepath.Ext(name) != ".sif":
		d.job.Container = draft.Mention{At: other.At, Text: "docker://" + mirrored[1]}
		d.plan.Note("%s is not here, so the job runs in %s, of which it is a copy", name, d.job.Container.Text)
	case name != "":
		d.job.Container = draft.Mention{At: other.At, Text: draft.ImageFrom(d.folder, plainURL(name))}
	}
	if d.job.Container.Text != "" && d.commands["executable"]+d.commands["shell"] == "" {
		d.fail(d.job.At.Wrap(errors.New("an image's ENTRYPOINT is not run; name the program in the image with executable = PATH")))
	}
}

// serverUsedBy returns a URL or a registry's image that a job uses, or "".
func serverUsedBy(j *draft.Job) string {
	if i := slices.IndexFunc(j.Sends, func(send draft.Send) bool { return draft.IsURL(send.Source) }); i >= 0 {
		return remote.Redact(j.Sends[i].Source)
	} else if len(j.Targets) > 0 {
		return j.Targets[0].To.String()
	} else if image := j.Container.Text; strings.Contains(image, ":") && !exists(image) {
		return remote.Redact(image)
	}
	return ""
}

// keepNearServers keeps a late step at home if its job uses a server, since no lender gets the user's logins.
func keepNearServers(j, other *draft.Job) {
	if server := serverUsedBy(other); server != "" {
		j.HomeReasons = append(j.HomeReasons, draft.HomeReason{
			At: j.At, Why: "it must reach " + server + " when it is due", Fix: "use a copy in the submit folder",
		})
	}
}
