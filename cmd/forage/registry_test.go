package main

import (
	"encoding/base64"
	"fmt"
	"os"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/rogpeppe/go-internal/testscript"

	"forage/internal/tests/e2e"
)

// TestRegistry runs a script against a real registry, at $REGISTRY. The script has one more command:
//
//	push NAME ARCH LAYER...   push an image that is made of some tar files, and print its digest
func TestRegistry(t *testing.T) {
	t.Parallel()
	address := e2e.StartRegistry(t)
	login := base64.StdEncoding.EncodeToString([]byte(e2e.ServerUser + ":" + e2e.ServerPassword))
	e2e.Scripts{
		Files: []string{"testdata/registry/pull.txtar"},
		Setup: func(env *testscript.Env) error {
			env.Setenv("REGISTRY", address)
			forbidOtherHosts(t, env)
			return os.WriteFile(env.WorkDir+"/login.json", fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, address, login), 0o644)
		},
		Commands: map[string]func(*testscript.TestScript, bool, []string){"push": push},
	}.Run(t)
}

func push(ts *testscript.TestScript, _ bool, args []string) {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: args[1], Config: v1.Config{
		Env: []string{"PATH=/tools:/bin", `QUOTED=it's "$(odd)"`, "REPLACED=image", "HOME=/root", "UID=7", "not.a.name=x"},
	}})
	ts.Check(err)
	for _, file := range args[2:] {
		layer, err := tarball.LayerFromFile(ts.MkAbs(file))
		ts.Check(err)
		image, err = mutate.AppendLayers(image, layer)
		ts.Check(err)
	}
	ref, err := name.ParseReference(ts.Getenv("REGISTRY") + "/" + args[0])
	ts.Check(err)
	ts.Check(remote.Write(ref, image, remote.WithAuth(&authn.Basic{Username: e2e.ServerUser, Password: e2e.ServerPassword})))
	digest, err := image.Digest()
	ts.Check(err)
	fmt.Fprintln(ts.Stdout(), digest)
}
