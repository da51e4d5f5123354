package main

import (
	"testing"

	"forage/internal/tests/e2e"
)

// The relay is down when the newcomer joins, and the peer restarts before it is up.
const aNewcomerIsAnnounced = `
export FORAGE_DIR=$PWD/home HOME=$PWD
forage init --name home --cores 0 --listen 127.0.0.1:4770
sed -i '/^\[notify\]/,$ { s/^relay = .*/relay = "127.0.0.1:2525"/; s/^from = .*/from = "forage@example.org"/
	s/^admin = .*/admin = "hpc@example.org"/ }' home/config.toml
forage serve 2>home.log &
peer=$!
await forage status
forage join "$(forage invite)" --name north --cores 0 --listen 127.0.0.1:4771 --dir north
await grep -q 'cannot mail the admin' home.log
kill $peer && wait $peer
PYTHONUNBUFFERED=1 aiosmtpd --nosetuid --listen 127.0.0.1:2525 >mail 2>&1 &
await bash -c ': </dev/tcp/127.0.0.1/2525'
forage serve 2>home.log &
await grep -q 'north is a new member; home invited it' mail
grep -q '^To: hpc@example.org' mail
`

func TestTheAdminIsMailedOfANewcomer(t *testing.T) {
	t.Parallel()
	e2e.Need(t, "aiosmtpd")
	e2e.Isolated(t, e2e.Dir(t), aNewcomerIsAnnounced, pathWithBinary(t))
}
