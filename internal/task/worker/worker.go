// Package worker is the process that runs tasks for its site's peer. It outlives the peer, so that a restart or an
// upgrade of the peer stops no task. It makes no decisions: it obeys orders and reports what happens, in the
// messages of package workerwire.
//
// A worker is of one of three kinds. A standing worker runs on the peer's own machine, a pilot runs inside a batch
// job (both start in Main), and a joined worker is started by hand on another machine (Join), whose owner it may watch
// (workstation.go).
//
// One goroutine, stayLinked, keeps the control connection to the peer and obeys its orders (link.go). Each attempt has
// a goroutine of its own, attempt.run, which makes the task's folders, brings its inputs, runs its command and
// returns its outputs. While the command runs, further goroutines read its logs, poll its limits and save its
// checkpoints. The lock worker.mu guards the table of attempts, their phases and the link. The comments on the
// types worker and attempt say who owns the other fields.
//
// A confined task runs within the walls that package sandbox chooses for this node (confinement.go). Where the node
// has namespaces, those include a jail, which the worker keeps for a moment for the same user's next task (jails.go).
// The jail also shows the task its home's paths (mounts.go). A task at its own home may need none of that (athome.go).
// The owner of a running task can open streams to it (inside.go), and the task to its home (reach.go).
//
// Start reading at attempt.run in attempt.go, and then at execute in command.go.
package worker

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"forage/internal/task/account"
	"forage/internal/task/cores"
	"forage/internal/task/gpu"
	"forage/internal/task/jail"
	"forage/internal/task/proc"
	"forage/internal/task/sandbox"
	"forage/internal/task/workerwire"
	"forage/internal/wire"
	"forage/job"
)

const (
	// stopGrace is the time between SIGTERM and SIGKILL.
	stopGrace = 3 * time.Second
	// reportGrace is the time that a worker that must exit gives its peer to take the outcomes, after stopGrace.
	reportGrace = 2 * time.Second
	// watchPeriod is how often a worker checks that its site still exists.
	watchPeriod = 500 * time.Millisecond
	// A worker on another machine waits peerPatience for an absent peer, counted from the end of its last task.
	// A pilot with no result to deliver waits only pilotPatience, since it occupies a cluster's nodes.
	peerPatience, pilotPatience = 30 * time.Minute, 10 * time.Second
	// accountLifetime is how long the look-up of an account is trusted, so that a change of groups is seen.
	accountLifetime = time.Minute
)

const scratchPrefix = "forage-"

// worker is the state of one worker process.
type worker struct {
	// These fields are fixed once open has returned. The caches among them have locks of their own.
	setup   workerwire.Setup
	machine *workerwire.Machine  // nil unless the worker was started by hand
	linked  func(warning string) // called whenever the peer accepts the worker; may be nil
	// enrolWith is the secret of a fleet's token. workstation is nil unless the machine may have an owner to watch.
	enrolWith   []byte
	workstation *workstation
	began       time.Time
	user        string
	nodeName    string
	scratch     string // holds the folders of all tasks
	family      *proc.Family
	sandbox     *sandbox.Sandbox
	tools       tools
	inputs      inputCache
	spares      spares
	jails       jails
	mounts      mountCaches
	visits      visits
	ports       sharedPorts
	// streams counts those of all tasks.
	streams atomic.Int32
	// node is what the worker has found out about its machine. It is replaced under mu, and never changed.
	node       atomic.Pointer[workerwire.Node]
	gpus       gpu.Machine
	processors *cores.Table
	null       *os.File // the standard input of a task that has no other
	// holding has a value for each attempt that may open descriptors. Its capacity is the most that the worker can hold.
	holding chan struct{}

	// working ends when the worker must exit, which stops every task. exit ends it, with the reason.
	working context.Context
	exit    context.CancelCauseFunc
	// alive ends a little later, when the outcomes are delivered or the time for that is up. It closes every connection.
	alive  context.Context
	herald herald
	// running counts the attempts that still have processes or files on the machine.
	running sync.WaitGroup
	// directories numbers the tasks' directories.
	directories atomic.Uint64
	// peersDisk is the size of the disk on which the peer stores results, or 0 if the peer has not said.
	peersDisk atomic.Int64

	// everLinked says that a peer has accepted this process. It belongs to the goroutine that calls stayLinked.
	everLinked bool

	mu          sync.Mutex
	attempts    map[job.AttemptID]*attempt
	link        *link // nil while the peer is away
	imageTrials imageTrials

	// accountsMu guards the accounts that were recently looked up, by name.
	accountsMu sync.Mutex
	accounts   map[string]knownAccount
}

type knownAccount struct {
	*sandbox.Account
	found time.Time
}

// Main is the whole of a worker process, which must do nothing else. It reads its setup from input,
// and returns when it has no peer and no attempt. It also returns, after ending its tasks, when
// ctx ends, a signal says so, or its site is gone.
func Main(ctx context.Context, input io.Reader) error {
	setup, err := wire.Read[workerwire.Setup](bufio.NewReader(input), wire.MaxFrame)
	if err != nil || setup.Worker == "" || setup.Peer == nil && !filepath.IsAbs(setup.StateDir) {
		return errors.New("no setup came on standard input; this worker is started by its peer, so run forage serve")
	}
	return (&worker{setup: setup}).main(ctx)
}

func (w *worker) main(ctx context.Context) error {
	// A signal that is ignored would be ignored in the tasks too, and handling it prevents that. Grid Engine warns
	// of a job's end with the last two signals.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGUSR2, syscall.SIGXCPU)
	defer stop()
	if w.inBatchJob() {
		w.herald.signals, w.herald.isCertain = make(chan os.Signal, 1), os.Getenv("SLURM_JOB_ID") != ""
		w.setup.Limit, w.setup.Margin = trueLimit(w.setup.Limit, w.setup.Margin, os.Getenv(endTimeVariable), time.Now())
		signal.Notify(w.herald.signals, syscall.SIGCONT)
		defer signal.Stop(w.herald.signals)
	}
	if err := w.open(); err != nil {
		return err
	}
	return errors.Join(w.run(ctx), w.close())
}

func (w *worker) inBatchJob() bool { return w.setup.Limit > 0 }

// timeRemaining is the time until the batch system ends the worker.
func (w *worker) timeRemaining() time.Duration { return w.setup.Limit - time.Since(w.began) }

func (w *worker) open() (err error) {
	if err := sealDescriptors(); err != nil {
		return err
	}
	syscall.Umask(0o022)
	w.began, w.user = time.Now(), account.UserName(os.Geteuid())
	w.nodeName = fmt.Sprintf("%.60s", nodeName())
	w.holding = make(chan struct{}, MaxTasks())
	w.attempts, w.accounts, w.imageTrials = map[job.AttemptID]*attempt{}, map[string]knownAccount{}, imageTrials{}
	if w.scratch, err = realPath(w.scratchParent()); err != nil {
		return fmt.Errorf("%w; give the site a scratch folder that it can write to", err)
	}
	w.scratch = filepath.Join(w.scratch, scratchPrefix+w.setup.Worker)
	w.setup.StateDir = cmp.Or(w.setup.StateDir, w.scratch)
	w.tools = tools(filepath.Join(w.scratch, "tools"))
	if w.sandbox, err = sandbox.New(append(w.setup.Hidden, w.scratch), string(w.tools), w.tools.forage()); err != nil {
		return err
	}
	if w.null, err = os.Open(os.DevNull); err != nil {
		return err
	}
	if w.family, err = proc.NewFamily(w.setup.StateDir, w.scratch); err != nil {
		return err
	}
	if err := w.tools.install(); err != nil {
		return errors.Join(fmt.Errorf("put forage and srun on the tasks' PATH: %w", err), w.family.Close())
	}
	if os.Geteuid() == 0 {
		err = os.Chmod(w.scratch, 0o711) // other accounts must reach their own folders inside
	}
	w.gpus, w.processors = gpu.Find(), cores.NewTable()
	w.jails.builder = &jail.Builder{
		Family: w.family, Sandbox: w.sandbox, Tools: []string{w.tools.forage(), w.tools.oneNode()},
		Dir: filepath.Join(string(w.tools), "jails"),
	}
	w.mounts.open(w.scratch, w.setup.Peer == nil)
	w.examine()
	return err
}

// scratchParent prefers the home folder for a task of several nodes, since clusters share that.
func (w *worker) scratchParent() string {
	if w.setup.Scratch == "" && w.setup.Nodes > 1 {
		if own, err := sandbox.LookupAccount(""); err == nil && unix.Access(own.Home, unix.W_OK) == nil {
			return own.Home
		}
	}
	return cmp.Or(w.setup.Scratch, os.TempDir())
}

// realPath returns an absolute path without links. A jail is built only from such paths.
func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// sealDescriptors keeps the tasks from inheriting the worker's open files, such as its driver's lock.
func sealDescriptors() error {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return fmt.Errorf("a worker needs /proc; mount it: %w", err)
	}
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	return nil
}

func (w *worker) close() error {
	w.jails.expire(0)
	w.jails.builder.Close()
	w.sandbox.Close()
	return errors.Join(w.family.Close(), w.null.Close())
}

// run returns when the worker has stopped its tasks, and has delivered their outcomes or given up on that.
func (w *worker) run(ctx context.Context) error {
	var die context.CancelFunc
	w.alive, die = context.WithCancel(context.Background())
	defer die()
	w.working, w.exit = context.WithCancelCause(context.Background())
	defer context.AfterFunc(ctx, func() { w.exit(&ending{job.CauseEvicted, w.whySignalled()}) })()

	if w.setup.Peer != nil {
		w.running.Go(func() { proc.EraseAbandoned(w.alive, filepath.Join(filepath.Dir(w.scratch), scratchPrefix+"*")) })
	}
	if w.workstation != nil {
		w.running.Go(w.watchOwner)
	}
	linked := make(chan error, 1)
	go func() {
		err := w.stayLinked()
		die()
		w.exit(&ending{job.CauseSite, "the worker has lost its peer"})
		linked <- err
	}()
	w.watchSite()

	w.mu.Lock()
	defer time.AfterFunc(stopGrace+reportGrace+w.timeToSave(), die).Stop()
	w.sayLeaving()
	w.mu.Unlock()
	err := <-linked
	w.running.Wait()
	return err
}

func (w *worker) whySignalled() string {
	switch {
	case !w.inBatchJob():
		return "the worker was told to exit"
	case w.timeRemaining() <= 0:
		return "the batch system ended the worker at its time limit"
	}
	return "the batch system preempted or cancelled the worker"
}

// watchSite returns when the worker must exit.
func (w *worker) watchSite() {
	ticker := time.NewTicker(watchPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-w.working.Done():
			return
		case <-ticker.C:
		}
		w.family.ReplaceJanitor()
		w.spares.expire()
		w.jails.expire(jailPatience)
		w.mounts.environments.Trim(0)
		for _, dir := range [...]string{w.setup.StateDir, w.scratch} {
			if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
				w.exit(&ending{job.CauseSite, "a folder of the worker's was removed: " + dir})
			}
		}
	}
}

func (w *worker) account(name string) (*sandbox.Account, error) {
	w.accountsMu.Lock()
	defer w.accountsMu.Unlock()
	if known := w.accounts[name]; time.Since(known.found) < accountLifetime {
		return known.Account, nil
	}
	var account *sandbox.Account
	var err error
	w.family.Aside(func() { account, err = sandbox.LookupAccount(name) })
	if err == nil {
		w.accounts[name] = knownAccount{account, time.Now()}
	}
	return account, err
}
