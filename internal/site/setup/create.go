package setup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/libp2p/go-libp2p/core/crypto"

	"forage/identity"
	"forage/internal/net/mesh"
	"forage/internal/peer/store"
	"forage/internal/proxy"
	"forage/internal/site/config"
	"forage/internal/site/sitedir"
	"forage/lrms"
)

// Created describes a site that Init or Join has made.
type Created struct {
	Name       string `json:"name"`
	ID         string `json:"id"`
	Federation string `json:"federation"`
	Dir        string `json:"dir"`
	Listen     string `json:"listen"`
	// WorkerListen is empty if the site takes no workers from other machines.
	WorkerListen string `json:"worker_listen,omitempty"`
	// WorkerAddress is what those workers dial.
	WorkerAddress string `json:"worker_address,omitempty"`
	Cores         int    `json:"cores"`
	// Existed says that the site had joined before, and that nothing has changed.
	Existed bool `json:"existed,omitempty"`
	// Warnings say what the admin should know before starting the site.
	Warnings []string `json:"warnings,omitempty"`
}

// Init founds a federation with a new site in it.
func Init(options Options) (Created, error) {
	return create(context.Background(), options, func(key crypto.PrivKey, _ *store.Store) (*identity.Credentials, error) {
		return identity.Found(key, options.Name)
	})
}

// Join makes a new site a member of the federation that an invitation leads to. If the directory holds a member of that name
// already, nothing changes, so that a script can be run again.
func Join(ctx context.Context, options Options, token string) (Created, error) {
	invitation, err := identity.ParseInvitation(token)
	if err != nil {
		return Created{}, err
	}
	if credentials, settings, err := Load(sitedir.Dir(options.Dir)); err == nil && credentials.Name == options.Name &&
		credentials.Federation == invitation.Federation {
		created := describe(options.Dir, credentials, settings)
		created.Existed = true
		return created, checkMembership(sitedir.Dir(options.Dir), credentials)
	}
	route, err := proxy.Choose(options.Proxy)
	if err != nil {
		return Created{}, err
	}
	return create(ctx, options, func(key crypto.PrivKey, book *store.Store) (*identity.Credentials, error) {
		welcome, err := mesh.Join(ctx, key, invitation, options.Name, route)
		if err != nil {
			return nil, err
		}
		return welcome.Credentials, welcome.Remember(book)
	})
}

// enrolFunc makes a new key a member of a federation. It may store what it learns of other members.
type enrolFunc func(crypto.PrivKey, *store.Store) (*identity.Credentials, error)

// create makes a site, and leaves nothing behind if it fails. It calls enrol as late as it can, because that uses
// up an invitation.
func create(ctx context.Context, options Options, enrol enrolFunc) (created Created, err error) {
	dir := sitedir.Dir(options.Dir)
	if err := identity.CheckName(options.Name); err != nil {
		return created, err
	}
	undo, err := claim(dir)
	if err != nil {
		return created, err
	}
	defer func() {
		if err != nil {
			undo()
		}
	}()
	settings, err := options.config(ctx)
	if err != nil {
		return created, err
	}
	text, err := settings.Render()
	if err != nil {
		return created, err
	}
	key, err := identity.GenerateKey()
	if err != nil {
		return created, err
	}
	if err := NewWorkersKey(dir); err != nil {
		return created, err
	}
	book, err := store.Create(dir.Store())
	if err != nil {
		return created, err
	}
	credentials, err := enrol(key, book)
	if err = errors.Join(err, book.Close()); err != nil {
		return created, err
	}
	if err := credentials.Save(options.Dir); err != nil {
		return created, err
	}
	created = describe(options.Dir, credentials, settings)
	created.Warnings = warningsFor(&options, settings)
	return created, writeConfig(dir, text)
}

func describe(dir string, credentials *identity.Credentials, settings *config.Config) Created {
	created := Created{
		Name: credentials.Name, ID: credentials.Site().String(), Federation: credentials.Federation.String(),
		Dir: dir, Listen: settings.Listen, WorkerListen: settings.Workers.Listen, Cores: lentCores(settings),
	}
	if created.WorkerListen != "" {
		created.WorkerAddress, _ = workerAddress(&settings.Workers) // if the host has no name, serve says so
	}
	return created
}

var proxyWithLogin = regexp.MustCompile(`(?m)^\s*proxy\s*=.*@`)

// writeConfig lets every account read a new config.toml, unless that has a proxy's login.
func writeConfig(dir sitedir.Dir, text []byte) error {
	if proxyWithLogin.Match(text) {
		return os.WriteFile(dir.Config(), text, 0o600)
	}
	return os.WriteFile(dir.Config(), text, 0o644)
}

func checkMembership(dir sitedir.Dir, credentials *identity.Credentials) error {
	book, err := store.Share(dir.Store())
	if err != nil {
		return err
	}
	return errors.Join(mesh.MembershipIn(book, credentials), book.Close())
}

func warningsFor(options *Options, settings *config.Config) (warnings []string) {
	if detection := options.Batch.Detection; detection != nil {
		warnings = detection.Notes
	}
	if options.Driver != "" && options.Driver != settings.Driver {
		warnings = append(warnings, "--cores 0 makes a site that only submits, so --driver is not used; for no cap, leave --cores out")
	}
	if above := filepath.Dir(filepath.Clean(settings.Batch.Spool)); settings.Batch.Spool != "" {
		if _, err := os.Stat(above); errors.Is(err, fs.ErrNotExist) {
			warnings = append(warnings, above+" does not exist, so no worker can start; make it, or change batch.spool")
		}
	}
	kinds := settings.Batch.Kinds
	if len(kinds) > 0 && !slices.ContainsFunc(kinds, func(k lrms.KindSettings) bool { return k.GPUs == 0 }) {
		warnings = append(warnings,
			"all nodes have GPUs, so only jobs that ask for one can run here; batch.keep_gpu_nodes = false changes that")
	}
	if name := sitedir.Dir(options.Dir).SharedFileSystem(); name != "" {
		warnings = append(warnings, fmt.Sprintf("%s is on %s, where the store is slower than on a local disk. "+
			"While the peer runs, only its host can use the site directly, and others need --via", options.Dir, name))
	}
	return warnings
}

// claim makes the folders of a new site. The function that it returns removes them, with all that the site has put
// there.
func claim(dir sitedir.Dir) (undo func(), err error) {
	ours := []string{
		dir.Config(), dir.Private(), filepath.Join(string(dir), identity.KeyFile), filepath.Join(string(dir), identity.ChainFile),
	}
	for _, path := range ours {
		if _, err := os.Lstat(path); err == nil {
			return nil, fmt.Errorf("%s already holds a site, or its %s; run `forage serve` to start it, or give another --dir",
				dir, filepath.Base(path))
		}
	}
	var made []string
	for path := string(dir); ; path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		made = append(made, path)
	}
	removeMade := func() {
		for _, path := range made {
			_ = os.Remove(path)
		}
	}
	// If two commands run at once, only one can make the private folder, and the other fails here.
	if err = os.MkdirAll(string(dir), 0o755); err == nil {
		err = os.Mkdir(dir.Private(), 0o700)
	}
	if err != nil {
		removeMade()
		return nil, fmt.Errorf("cannot make a site in %s: %w; give another --dir", dir, err)
	}
	return func() {
		for _, path := range slices.Backward(ours) {
			_ = os.RemoveAll(path)
		}
		removeMade()
	}, nil
}
