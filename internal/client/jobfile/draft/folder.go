package draft

// FolderUse says when the tasks of a script read its submit folder.
type FolderUse uint8

// The uses of a submit folder.
const (
	// AsSubmitted gives them a copy, unless the script waits for another job there.
	AsSubmitted FolderUse = iota
	// LiveIfPossible shows them the folder as it is when they run, if that hides nothing that a copy would hold.
	LiveIfPossible
	// Live shows them the folder as it is when they run, or else keeps the job at home.
	Live
	// AlwaysCopied gives them a copy, since the submitter sees files there that the home does not have yet.
	AlwaysCopied
)
