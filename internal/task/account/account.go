// Package account looks up the machine's users and groups.
//
// It reads /etc/passwd first. For a user who is not there it runs getent and id, because a binary that
// is built without cgo cannot ask LDAP and other name services by itself.
package account

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"time"
)

// Account is a user of this machine.
type Account struct {
	Name, Home string
	UID, GID   int
	Groups     []int
	// GroupNames names the Groups of an account that is not in /etc/passwd. It is empty if they cannot be looked up.
	GroupNames map[int]string
}

// Named finds a user by name.
func Named(name string) (*Account, error) {
	found, err := lookup(name, false)
	if err == nil && found.Name != name { // getent takes a name of digits for a user's number
		return nil, user.UnknownUserError(name)
	}
	return found, err
}

// Own returns the user of this process. A container may have no name for that user, so Own then makes do
// with the environment.
func Own() *Account {
	number := strconv.Itoa(os.Geteuid())
	if found, err := lookup(number, true); err == nil {
		return found
	}
	return &Account{Name: cmp.Or(os.Getenv("USER"), number), Home: os.Getenv("HOME"), UID: os.Geteuid(), GID: os.Getegid()}
}

// UserName names the user with an ID. It returns the number itself if the machine has no name for it.
func UserName(uid int) string {
	number := strconv.Itoa(uid)
	found, err := lookup(number, true)
	if err != nil {
		return number
	}
	return found.Name
}

// GroupNames lists the Unix groups of a user, and none for one that the machine does not know.
func GroupNames(user string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	// id reaches LDAP and the like, and -z keeps names with spaces whole.
	names, _ := exec.CommandContext(ctx, "id", "-Gnz", "--", user).Output()
	return strings.Split(string(names), "\x00")
}

func lookup(key string, numeric bool) (*Account, error) {
	if found, err := lookupFiles(key, numeric); err == nil {
		return found, nil
	}
	return lookupService(key)
}

func lookupFiles(key string, numeric bool) (*Account, error) {
	lookup := user.Lookup
	if numeric {
		lookup = user.LookupId
	}
	u, err := lookup(key)
	if err != nil {
		return nil, err
	}
	groups, err := u.GroupIds()
	if err != nil {
		return nil, err
	}
	return newAccount(u.Username, u.HomeDir, append([]string{u.Uid, u.Gid}, groups...))
}

// lookupService reaches LDAP and the like, which a binary without cgo cannot ask by itself.
func lookupService(key string) (*Account, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	entry, err := exec.CommandContext(ctx, "getent", "--", "passwd", key).Output()
	if err != nil {
		return nil, err
	}
	fields := strings.Split(string(entry), ":")
	if len(fields) < 7 {
		return nil, errors.New("getent printed no account")
	}
	groups, err := exec.CommandContext(ctx, "id", "-G", "--", fields[0]).Output()
	if err != nil {
		return nil, err
	}
	a, err := newAccount(fields[0], fields[5], append([]string{fields[2], fields[3]}, strings.Fields(string(groups))...))
	if err != nil {
		return nil, err
	}
	a.GroupNames = map[int]string{}
	if names := GroupNames(a.Name); len(names) > len(a.Groups) { // the list ends with an empty name
		for i, id := range a.Groups {
			a.GroupNames[id] = names[i]
		}
	}
	return a, nil
}

// newAccount takes the user's number, its group's, and then those of all its groups.
func newAccount(name, home string, texts []string) (*Account, error) {
	ids := make([]int, len(texts))
	for i, text := range texts {
		var err error
		if ids[i], err = strconv.Atoi(text); err != nil {
			return nil, err
		}
	}
	return &Account{Name: name, Home: home, UID: ids[0], GID: ids[1], Groups: ids[2:]}, nil
}
