package userfiles

import (
	"fmt"
	"path"
	"slices"
)

// endMarkers match the names of the files by whose appearance workflow engines know that a task has ended: those of Nextflow,
// Cromwell, submitit and Snakemake. Such a file gets its name only when all else is in place.
var endMarkers = []string{".exitcode", "rc", "*_result.pkl", "*.jobfinished", "*.jobfailed"}

// marker is an end marker that has been written under a temporary name.
type marker struct{ name, temporary string }

// maxMarkers is far more than an engine's task makes. Further ones are written like any file.
const maxMarkers = 1000

// holdBack gives a finished temporary file a name of its own, and reports true, if it is to be an end marker.
func (m *merger) holdBack(temporary place, name string) bool {
	isIt := func(pattern string) bool {
		matches, _ := path.Match(pattern, path.Base(name))
		return matches
	}
	held := marker{name, m.temporaryName(fmt.Sprint("marker", len(m.markers)))}
	if len(m.markers) == maxMarkers || temporary.isAside || slices.Contains(m.Linked, name) ||
		!slices.ContainsFunc(endMarkers, isIt) ||
		temporary.Rename(temporary.name, held.temporary) != nil {
		return false
	}
	m.markers = append(m.markers, held)
	return true
}

// releaseMarkers gives the end markers their names. Without ok it only removes them, since the delivery has failed.
func (m *merger) releaseMarkers(ok bool) (err error) {
	for _, held := range m.markers {
		m.folders.trim()
		if at, found := m.existing(held.name); found {
			temporary := place{at.folder, held.temporary}
			if ok && err == nil {
				err = m.commit(temporary, at, held.name)
			}
			_ = temporary.remove()
		}
	}
	m.markers = nil
	return err
}
