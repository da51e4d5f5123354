package sandbox

// Policy is what a site's admin has set for confined tasks. It travels with each of them.
type Policy struct {
	Readable  []string `cbor:"1,keyasint,omitempty"`
	Writable  []string `cbor:"2,keyasint,omitempty"`
	NoNetwork bool     `cbor:"3,keyasint,omitempty"`
	// WithoutLandlock lets a task run under the worker's own account with its files unprotected.
	WithoutLandlock bool `cbor:"4,keyasint,omitempty"`
	// The worker enforces the rest. 0 sets no limit.
	ProcessesPerCore int   `cbor:"5,keyasint,omitempty"`
	DefaultDisk      int64 `cbor:"6,keyasint,omitempty"`
	KeepFree         int64 `cbor:"7,keyasint,omitempty"`
}
