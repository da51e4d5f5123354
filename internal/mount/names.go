package mount

import (
	"crypto/sha256"
	"encoding/binary"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// credentials are the names of files and folders that hold keys and passwords. Some count only inside a certain folder.
var credentials = []string{
	".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".pgpass", ".my.cnf", ".git-credentials", ".pypirc", ".npmrc",
	".s3cfg", ".boto", ".globus", ".vault-token", ".password-store", ".Xauthority", ".kaggle", ".irods", ".cdsapirc", ".pki",
	".mozilla", ".thunderbird", ".bash_history", ".zsh_history", ".python_history", ".envrc",
	"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519",
	".config/gcloud", ".config/gh", ".config/rclone", ".config/google-chrome", ".config/chromium", "share/keyrings",
	"huggingface/token", "huggingface/stored_tokens", ".cargo/credentials.toml", ".condor/tokens.d",
	".apptainer/remote.yaml", ".apptainer/docker-config.json", ".singularity/remote.yaml", ".singularity/docker-config.json",
}

// IsCredential reports whether the last name of a path is one that never leaves its site.
func IsCredential(name string, isFolder bool) bool {
	folder, base := path.Split(name)
	if rest, found := strings.CutPrefix(base, ".env"); found && !isFolder && (rest == "" || rest[0] == '.') {
		// A folder of that name is a virtual environment.
		return !slices.Contains([]string{".example", ".sample", ".template"}, rest)
	}
	inFolder := path.Base(folder) + "/" + base
	if strings.HasPrefix(name, "/usr/") { // these keyrings are public
		inFolder = ""
	}
	return slices.Contains(credentials, base) || slices.Contains(credentials, inFolder)
}

// CredentialIn returns the part of a clean path that ends with a credential's name, or "" if it has none.
func CredentialIn(name string, isFolder bool) string {
	for ; name != "/" && name != "."; name, isFolder = path.Dir(name), true {
		if IsCredential(name, isFolder) {
			return name
		}
	}
	return ""
}

// VersionOf returns the version of a file or link. Machines that share a file system agree on it.
func VersionOf(stat *unix.Stat_t) uint64 {
	facts := [...]int64{int64(stat.Ino), stat.Size, stat.Mtim.Nano(), 0}
	if stat.Nlink == 1 { // otherwise this time changes with each new link, as whenever conda makes another environment
		facts[3] = stat.Ctim.Nano()
	}
	encoded, _ := binary.Append(nil, binary.BigEndian, facts) // the type has a fixed size
	sum := sha256.Sum256(encoded)
	return binary.BigEndian.Uint64(sum[:]) | 1 // 0 means no version
}

// ValidPath reports whether a path is clean and relative, and cannot leave the folder that it starts in. Unlike
// fs.ValidPath, it accepts names that are not UTF-8.
func ValidPath(name string) bool {
	return name == path.Clean(name) && name != ".." && !strings.HasPrefix(name, "../") && name[0] != '/' &&
		len(name) < unix.PathMax && !strings.ContainsRune(name, 0)
}

// ValidName is ValidPath for a single name.
func ValidName(name string) bool {
	return ValidPath(name) && name != "." && !strings.Contains(name, "/") && len(name) <= unix.NAME_MAX
}
