// Package testnet runs a federation of real peers on one machine, on loopback.
//
// Up takes a Plan for each site, and returns a Net. Each of its Sites has a Client for the peer's API. The peers are
// separate processes that outlive the caller, so Down, which stops them, needs only the testnet's folder. For
// experiments with more sites than a machine can run, see testnet/sim.
package testnet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"forage/api"
	"forage/internal/clock"
	"forage/internal/site/config"
	"forage/internal/site/setup"
	"forage/internal/site/sitedir"
	"forage/job"
)

// marker is the file that shows a folder to be a testnet's, and so safe to remove.
const marker = "forage-testnet"

// Plan describes a site to start.
type Plan struct {
	Name string
	// Cores is what its tasks may use, whatever this machine has. With 0 it only submits.
	Cores int
	// Weight and LostAfter, if set, go into the [jobs] table of its config.
	Weight    string
	LostAfter time.Duration
	// Announce, if set, is the address that the other sites dial. With NoListen they cannot dial this site at all.
	Announce string
	NoListen bool
	// Writable are paths that its confined tasks may change.
	Writable []string
	// MaxReservation and KeepJobsFor go into the [lending] table of its config.
	MaxReservation time.Duration
	KeepJobsFor    []string
	// Prefix, if set, goes before the site's commands to put them in a network namespace, in which
	// Host is the site's address.
	Prefix []string
	Host   string
}

// Net is a running testnet. Its peers are processes of their own, and outlive the one that made it.
type Net struct {
	Sites   []*Site
	dir     string
	program string
}

// Site is one site of a testnet.
type Site struct {
	Name       string `json:"name"`
	ID         string `json:"id"`
	Federation string `json:"federation"`
	// Dir is what commands take as --dir.
	Dir string `json:"dir"`
	// Listen is empty for a site that cannot be dialled.
	Listen string `json:"listen"`
	Cores  int    `json:"cores"`
	// PID is that of the peer that was last started.
	PID    int         `json:"pid"`
	Client *api.Client `json:"-"`
	// Log is the file that the peer logs to.
	Log string `json:"-"`

	prefix  []string
	process *os.Process
	exited  chan struct{}
}

// Signal signals the peer, which must be running.
func (s *Site) Signal(signal syscall.Signal) error {
	if err := s.process.Signal(signal); err != nil {
		return fmt.Errorf("the peer has stopped by itself: %w; see %s", err, s.Log)
	}
	return nil
}

// Exited is closed once the peer that was last started has ended.
func (s *Site) Exited() <-chan struct{} { return s.exited }

// Up makes a federation in an empty folder, and returns once every site knows all the others.
// The program is the forage binary.
func Up(ctx context.Context, program, dir string, plans []Plan) (n *Net, err error) {
	if err := claim(dir); err != nil {
		return nil, err
	}
	n = &Net{dir: dir, program: program}
	defer func() {
		if err != nil {
			err = errors.Join(err, Down(context.WithoutCancel(ctx), dir))
		}
	}()
	for _, plan := range plans {
		if _, err := n.Add(ctx, plan); err != nil {
			return nil, fmt.Errorf("site %s: %w", plan.Name, err)
		}
	}
	return n, n.AwaitAllKnown(ctx)
}

// claim marks an empty or new folder as a testnet's.
func claim(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, marker)); err == nil {
		return fmt.Errorf("there is already a testnet in %s; end it with `forage testnet down`, or give another --dir", dir)
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%s is not empty, and a testnet removes its folder when it ends; give another --dir", dir)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, marker), nil, 0o644)
}

// Add makes a site and starts its peer. The first founds the federation, and invites the rest.
func (n *Net) Add(ctx context.Context, plan Plan) (site *Site, err error) {
	// The sites share this machine, so each gets the default memory for its cores, however much the machine really has.
	memory := int64(max(plan.Cores, 1)) * config.Default().Jobs.DefaultMemoryPerCore.Bytes
	options := setup.Options{
		Dir: filepath.Join(n.dir, plan.Name), Name: plan.Name, Announce: plan.Announce,
		NoListen: plan.NoListen, Cores: &plan.Cores, Memory: memory,
	}
	if !plan.NoListen {
		options.Listen = cmp.Or(plan.Host, "127.0.0.1") + ":0"
	}
	var made setup.Created
	var invitation string
	if len(n.Sites) > 0 {
		invitation, err = setup.Invite(n.Sites[0].Dir, time.Now().Add(time.Hour), false, 1)
	}
	switch {
	case err != nil:
	case plan.Prefix != nil:
		made, err = n.createByCommand(plan.Prefix, options, invitation)
	case invitation == "":
		made, err = setup.Init(options)
	default:
		made, err = setup.Join(ctx, options, invitation)
	}
	if err == nil {
		err = plan.configure(sitedir.Dir(options.Dir))
	}
	if err != nil {
		return nil, err
	}
	site = &Site{
		Name: made.Name, ID: made.ID, Federation: made.Federation, Dir: made.Dir, Listen: made.Listen, Cores: made.Cores,
		Client: api.NewClient(sitedir.Dir(options.Dir).Socket()), Log: options.Dir + ".log", prefix: plan.Prefix,
	}
	n.Sites = append(n.Sites, site)
	return site, n.Serve(ctx, site)
}

func (n *Net) command(prefix []string, args ...string) *exec.Cmd {
	words := slices.Concat(prefix, []string{n.program}, args)
	return exec.Command(words[0], words[1:]...)
}

// createByCommand makes a site in a network that this process is not in.
func (n *Net) createByCommand(prefix []string, options setup.Options, invitation string) (made setup.Created, err error) {
	args := []string{"init"}
	if invitation != "" {
		args = []string{"join", invitation}
	}
	if options.NoListen {
		args = append(args, "--no-listen")
	} else {
		args = append(args, "--listen", options.Listen)
	}
	if options.Announce != "" {
		args = append(args, "--announce", options.Announce)
	}
	command := n.command(prefix, append(args, "--json", "--dir", options.Dir, "--name", options.Name,
		"--cores", strconv.Itoa(*options.Cores), "--memory", job.FormatBytes(options.Memory))...)
	output, err := command.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		return made, fmt.Errorf("`forage %s` failed: %s", args[0], failure.Stderr)
	} else if err != nil {
		return made, err
	}
	err = json.Unmarshal(output, &made)
	return made, err
}

func (p *Plan) configure(dir sitedir.Dir) error {
	settings, err := config.Load(dir.Config())
	if err != nil {
		return err
	}
	settings.Jobs.Weight, settings.Jobs.LostAfter.Duration = p.Weight, cmp.Or(p.LostAfter, settings.Jobs.LostAfter.Duration)
	settings.Confinement.Writable = p.Writable
	settings.Lending.MaxReservation.Duration, settings.Lending.KeepJobsFor = p.MaxReservation, p.KeepJobsFor
	text, err := settings.Render()
	if err != nil {
		return err
	}
	return os.WriteFile(dir.Config(), text, 0o644)
}

// Serve starts a site's peer, and returns once it answers.
func (n *Net) Serve(ctx context.Context, site *Site) error {
	log, err := os.OpenFile(site.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	peer := n.command(site.prefix, "serve", "--dir", site.Dir)
	peer.Stderr, peer.SysProcAttr = log, &syscall.SysProcAttr{Setsid: true}
	if err := peer.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	site.PID, site.process, site.exited = peer.Process.Pid, peer.Process, exited
	go func() {
		_ = peer.Wait()
		close(exited)
	}()
	// The wait goes on even if ctx ends, because a peer that has not yet taken its lock cannot be stopped.
	return errors.Join(await(context.WithoutCancel(ctx), "the peer to answer", func(ctx context.Context) (bool, error) {
		select {
		case <-exited:
			text, _ := os.ReadFile(site.Log)
			return false, fmt.Errorf("the peer stopped: %s", text[max(0, len(text)-500):])
		default:
			_, err := site.Client.Peer(ctx)
			return err == nil, nil
		}
	}), ctx.Err())
}

// AwaitAllKnown waits until every site sees all of them online.
func (n *Net) AwaitAllKnown(ctx context.Context) error {
	for _, site := range n.Sites {
		if err := await(ctx, site.Name+" to hear of all the others", func(ctx context.Context) (bool, error) {
			known, err := site.Client.Sites(ctx, "")
			online := 0
			for _, other := range known {
				if other.Online {
					online++
				}
			}
			return online == len(n.Sites), err
		}); err != nil {
			return err
		}
	}
	return nil
}

func await(ctx context.Context, what string, done func(context.Context) (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*time.Minute, errors.New("timed out waiting for "+what))
	defer cancel()
	for {
		if ok, err := done(ctx); ok || (err != nil && ctx.Err() == nil) {
			return err
		}
		if !clock.Sleep(ctx, 10*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

// Down stops the peers, workers and tasks of the testnet in a folder, and removes the folder.
func Down(ctx context.Context, dir string) error {
	if err := Stop(ctx, dir); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// Stop is Down without removing the folder.
func Stop(ctx context.Context, dir string) error {
	if _, err := os.Stat(filepath.Join(dir, marker)); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no testnet in %s; `forage testnet up` starts one", dir)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var stopping errgroup.Group
	for _, entry := range entries {
		if site := filepath.Join(dir, entry.Name()); sitedir.Dir(site).HoldsSite() {
			stopping.Go(func() error { return setup.Stop(ctx, site) })
		}
	}
	return stopping.Wait()
}
