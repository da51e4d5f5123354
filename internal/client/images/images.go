// Package images turns a registry's image, or a folder, into one file that Apptainer runs.
//
// [Pull] fetches an image's layers with the user's own login, and layers.go lays them over each other. [Pack] reads a
// folder. Both write a SquashFS file into the user's cache, which then travels like any input. So neither the home nor a
// lender contacts the registry, and the home needs neither Apptainer nor root.
package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	registry "github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/errgroup"

	"forage/internal/client/remote"
	"forage/internal/client/usercache"
	"forage/internal/files"
)

// Scheme begins the name of an image in a registry.
const Scheme = "docker://"

const (
	// format is part of each key in the cache. It must change whenever the same image would be packed differently.
	format       = "image 1 "
	maxEntries   = 1_000_000
	maxLayers    = 1000
	layersAtOnce = 4
)

var errTooManyEntries = fmt.Errorf("it has more than %d files; make a smaller one", maxEntries)

// usable returns a mode with which any account can read an entry, and its owner can remove it. A task may run under any
// account, and a lender may have to unpack the image.
func usable(mode fs.FileMode) fs.FileMode {
	mode = mode.Type() | mode.Perm() | 0o444
	if mode.IsDir() {
		return mode | 0o755
	} else if mode&0o111 != 0 {
		return mode | 0o111
	}
	return mode
}

// Reference names an image in a registry.
type Reference struct{ name name.Reference }

// ParseReference reads a text like docker://debian:12 or docker://ghcr.io/lab/tool@sha256:….
func ParseReference(text string) (Reference, error) {
	bare := strings.TrimPrefix(text, Scheme)
	if before, _, _ := strings.Cut(bare, "@sha256:"); strings.Contains(before, "@") {
		return Reference{}, errors.New("an image's name cannot hold a login; leave that out, and use `docker login`")
	}
	parsed, err := name.ParseReference(bare)
	if err != nil {
		return Reference{}, fmt.Errorf("%.200q does not name an image; "+
			"write docker://[REGISTRY/]NAME[:TAG] or docker://[REGISTRY/]NAME@sha256:DIGEST, with NAME in small letters", text)
	}
	return Reference{parsed}, nil
}

func (r Reference) String() string { return Scheme + r.name.String() }

// Pulled is an image that is in the user's cache.
type Pulled struct {
	Path string
	// Pinned is the reference with the digest that the registry gave for it.
	Pinned string
	// Arch is the processor that its programs are for, as Go names it.
	Arch string
}

// Pull returns an image as the registry has it now. If that has one for each processor, it takes the one for arch. It calls
// progress, from one goroutine at a time, with the bytes that have arrived and those that are expected.
func Pull(
	ctx context.Context, cache *usercache.Cache, ref Reference, arch string, progress func(done, expected int64),
) (_ Pulled, err error) {
	defer func() { err = explain(ref, err) }()
	connections := &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: remote.Dial}
	defer connections.CloseIdleConnections()
	found, err := registry.Get(ref.name, registry.WithContext(ctx), registry.WithTransport(connections),
		registry.WithAuthFromKeychain(authn.DefaultKeychain), registry.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
	if err != nil {
		return Pulled{}, err
	}
	image, err := found.Image()
	if err != nil {
		return Pulled{}, err
	}
	digest, digestErr := image.Digest()
	config, configErr := image.ConfigFile()
	layers, layersErr := image.Layers()
	switch err := errors.Join(digestErr, configErr, layersErr); {
	case err != nil:
		return Pulled{}, err
	case config.OS != "linux":
		return Pulled{}, errors.New("it is not an image for Linux; name one that is")
	case len(layers) > maxLayers:
		return Pulled{}, fmt.Errorf("it has %d layers and the limit is %d", len(layers), maxLayers)
	}
	before, _, _ := strings.Cut(ref.String(), "@")
	pulled := Pulled{Pinned: before + "@" + found.Digest.String(), Arch: config.Architecture}
	pulled.Path, err = cache.Make(ctx, format+digest.String(), func(file *os.File) error {
		local, err := (&fetcher{cache: cache, progress: progress}).fetchAll(ctx, layers)
		if err != nil {
			return err
		}
		return flatten(ctx, local, config.Config.Env, file)
	})
	return pulled, err
}

// explain names the image, the registry's status and the remedy.
func explain(ref Reference, err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if withURL, is := errors.AsType[*url.Error](err); is { // a layer's URL may be signed
		err = withURL.Err
	}
	refusal, refused := errors.AsType[*transport.Error](err)
	if !refused {
		return fmt.Errorf("cannot pull %s: %w", ref, err)
	}
	remedy := "try again later"
	switch refusal.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		remedy = "check its name, and log in with `docker login " + ref.name.Context().RegistryStr() + "`"
	case http.StatusNotFound:
		remedy = "check its name and tag"
	}
	return fmt.Errorf("cannot pull %s: the registry answered %d %s; %s",
		ref, refusal.StatusCode, http.StatusText(refusal.StatusCode), remedy)
}

// fetcher brings the layers of one image into the cache, where other images may share them.
type fetcher struct {
	cache    *usercache.Cache
	progress func(done, expected int64)

	mu             sync.Mutex
	done, expected int64
}

func (f *fetcher) fetchAll(ctx context.Context, layers []v1.Layer) ([]layerOpener, error) {
	for _, layer := range layers {
		size, err := layer.Size()
		if err != nil {
			return nil, err
		}
		f.expected = files.AddSize(f.expected, max(size, 0))
	}
	if err := files.CheckSize(f.expected); err != nil {
		return nil, err
	}
	local := make([]layerOpener, len(layers))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(layersAtOnce)
	for i, layer := range layers {
		group.Go(func() (err error) {
			local[i], err = f.fetch(ctx, layer)
			return err
		})
	}
	return local, group.Wait()
}

func (f *fetcher) fetch(ctx context.Context, layer v1.Layer) (layerOpener, error) {
	digest, err := layer.Digest()
	if err != nil {
		return nil, err
	}
	var path string
	remote.Persist(ctx, func() (int64, bool) {
		path, err = f.cache.Make(ctx, "layer "+digest.String(), func(file *os.File) error {
			content, err := layer.Compressed() // its last read fails unless the digest is right
			if err != nil {
				return err
			}
			defer content.Close()
			_, err = io.Copy(io.MultiWriter(file, f), content)
			return err
		})
		return 0, remote.IsPassing(err)
	})
	if err != nil {
		return nil, err
	}
	cached, err := partial.CompressedToLayer(cachedLayer{layer, path})
	if err != nil {
		return nil, err
	}
	return cached.Uncompressed, nil
}

// Write counts bytes that have arrived.
func (f *fetcher) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.done += int64(len(p))
	f.progress(min(f.done, f.expected), f.expected)
	return len(p), nil
}

// cachedLayer is a layer that is read from a file.
type cachedLayer struct {
	partial.CompressedLayer
	path string
}

func (l cachedLayer) Compressed() (io.ReadCloser, error) { return os.Open(l.path) }
