package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Right is something that a browser may do only if its user has agreed to that when asking for the link.
type Right string

// The rights.
const (
	// RightDownloads lets a browser list and download the output files of tasks.
	RightDownloads Right = "downloads"
	// RightResize lets a browser retry tasks with other cores, memory, disk or time.
	RightResize Right = "resize"
	// RightAdmin lets an admin's browser kill guests, ban, drain, and approve members.
	RightAdmin Right = "admin"
)

// ParseRights reads a list like "downloads,resize", which may be empty.
func ParseRights(list string) (rights []Right, err error) {
	for name := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		right := Right(name)
		if right != RightDownloads && right != RightResize && right != RightAdmin {
			return nil, fmt.Errorf("a browser cannot be allowed %.40q; allow any of downloads, resize and admin", name)
		}
		if !slices.Contains(rights, right) {
			rights = append(rights, right)
		}
	}
	return rights, nil
}

// SignInAllowing is like SignIn, for a browser with further rights. An older peer gives none, which the link's Allows shows.
func (c *Client) SignInAllowing(ctx context.Context, rights ...Right) (Link, error) {
	names := make([]string, len(rights))
	for i, right := range rights {
		names[i] = string(right)
	}
	return call[Link](ctx, c, http.MethodPost, "/signin", url.Values{"allow": {strings.Join(names, ",")}}, nil)
}

// OutputListing is the first files of an attempt's outputs. More says that there are others.
type OutputListing struct {
	Files []OutputFile `json:"files"`
	More  bool         `json:"more"`
}

// OutputFile is one file of an attempt's outputs.
type OutputFile struct {
	// Number counts from 1. It chooses the file, since JSON cannot carry every path.
	Number int    `json:"number"`
	Path   string `json:"path"`
	Size   int64  `json:"size_bytes"`
}
