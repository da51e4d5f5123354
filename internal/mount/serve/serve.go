// Package serve reads a task's mounts at its home. It runs with the rights of the job's owner, in the peer's own process
// or in one that the peer has started as that user.
//
// A [Server] trusts the Root and Withheld of a request, which its peer sets, and nothing else in it. It opens a path one
// name at a time from the top of the file system, and follows no link on the way (place.go). A link is only ever
// described, and it is the lender's kernel that follows it, among the task's own mounts. So neither .. nor a link,
// whenever it was put there, can lead out of a mount.
//
// list.go describes files and read.go reads them. archive.go has the same answers made in advance, at submit.
package serve

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/moby/patternmatcher"
	"golang.org/x/sys/unix"

	"forage/internal/mount"
	"forage/internal/wire"
	"forage/job"
)

// Server answers requests from the files of this machine. It implements mount.Source.
type Server struct {
	// hidden are absolute paths that are never served.
	hidden []string
	held   *heldFiles
	// matchers has the compiled patterns of recent mounts.
	matchers *lru.Cache[string, *matcher]
}

// New returns a Server that never serves the hidden paths. It must be closed.
func New(hidden []string) *Server {
	const mostMatchers = 64
	matchers, _ := lru.New[string, *matcher](mostMatchers) // the size is valid
	return &Server{hidden: hidden, held: newHeldFiles(), matchers: matchers}
}

// Close closes the files that the server holds open.
func (s *Server) Close() { s.held.Purge() }

// Ask implements mount.Source.
func (s *Server) Ask(ctx context.Context, request mount.Request) (mount.Reply, error) {
	plain, err := s.answer(ctx, &request)
	if err != nil {
		return mount.Reply{}, asFault(err)
	}
	return mount.Pack(plain, request.Have), nil
}

func (s *Server) answer(ctx context.Context, request *mount.Request) ([]byte, error) {
	v, err := s.view(request.Root)
	if err != nil {
		return nil, err
	}
	v.withheld = request.Withheld
	switch request.Op {
	case mount.Stat:
		return encode(v.stat(request.Path))
	case mount.List:
		return encode(v.list(request.Path, request.Deep))
	case mount.Page:
		return encode(v.page(request.Path, request.Cursor))
	case mount.Tree:
		return encode(v.tree(ctx))
	case mount.Read:
		return v.read(request.Spans)
	default:
		return nil, errors.New("the job's home does not know this request; upgrade Forage there")
	}
}

func encode[T mount.Entry | []mount.Entry | mount.Listing | []mount.Listing](value T, err error) ([]byte, error) {
	return wire.Marshal(value), err
}

// asFault sorts an error by what the task should see of it.
func asFault(err error) error {
	kind := mount.Broken
	switch _, isFault := errors.AsType[*mount.Fault](err); {
	case isFault:
		return err
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ELOOP), errors.Is(err, unix.ENAMETOOLONG):
		kind = mount.Missing
	case errors.Is(err, fs.ErrPermission):
		kind = mount.Denied
	}
	return mount.Faultf(kind, "%v", err)
}

// view is one mount, as a lender may see it.
type view struct {
	*Server
	root     *job.Mount
	omit     *matcher
	withheld []string
	uid      uint32
}

func (s *Server) view(root *job.Mount) (*view, error) {
	if root == nil || job.CheckMountPath(root.Path) != nil {
		return nil, fs.ErrNotExist
	}
	v := &view{Server: s, root: root, uid: uint32(os.Geteuid())}
	if len(root.Omit) == 0 {
		return v, nil
	}
	key := strings.Join(root.Omit, "\x00")
	v.omit, _ = s.matchers.Get(key)
	if v.omit != nil {
		return v, nil
	}
	patterns, err := patternmatcher.New(root.Omit)
	if err == nil {
		v.omit = &matcher{patterns: patterns}
		s.matchers.Add(key, v.omit)
	}
	return v, err
}

// matcher has a lock because its patterns are compiled when they are first used.
type matcher struct {
	mu       sync.Mutex
	patterns *patternmatcher.PatternMatcher
}

// matches errs on the side of leaving a path out.
func (m *matcher) matches(below string) bool {
	if m == nil {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	matches, err := m.patterns.MatchesOrParentMatches(below)
	return matches || err != nil
}
