package main

import (
	"os"
	"path/filepath"
	"testing"

	"forage/internal/tests/e2e"
)

// Every worker is a real process with a host name of its own, and all run the very same command.
const roomOfWorkstations = `
export FORAGE_DIR=$PWD/home HOME=$PWD TMPDIR=$PWD/tmp # The workers are killed at the end, and so leave their folders.
mkdir -m 1777 tmp
forage init --name home --cores 0 --listen 127.0.0.1:4770
forage serve 2>home.log &
await forage status
forage join "$(forage invite)" --name lab --cores 0 --listen 127.0.0.1:4771 --worker-listen 127.0.0.1:4870 --dir lab
sed -i "s|^idle_after = .*|idle_after = \"1s\"|; s|^owner_command = .*|owner_command = ['test', '-e', 'present']|" lab/config.toml
forage serve --dir lab 2>lab.log &
await forage status --dir lab
forage worker token room --uses $COUNT --dir lab >token
trap 'sort workers.log | uniq -c | tail -n 20; tail lab.log' ERR
work='forage worker --token-file ../token --cores 1 --memory 1G'
for i in $(seq $COUNT); do
	mkdir desk$i
	(cd desk$i && HOME=$PWD exec unshare --uts sh -c "hostname desk$i && exec $work") 2>>workers.log &
done
lines() { [ "$(forage "${@:3}" | grep -c -- "$2" || true)" = "$1" ]; }
await lines $COUNT lending worker list --dir lab
lines 1 "^room+.* $COUNT  *1 " nodes --dir lab

job=$(forage submit --array 1-$COUNT --memory 100M -- sleep 600)
await lines $COUNT running guests --dir lab
touch desk7/present desk42/present
await lines 2 'in use' worker list --dir lab
await lines $((COUNT - 2)) running guests --dir lab
lines 0 ' desk7 \| desk42 ' guests --dir lab
rm desk7/present desk42/present
await lines $COUNT running guests --dir lab
[ "$(forage audit --dir lab | grep -c ' start ')" = $((COUNT + 2)) ]

forage worker revoke room --dir lab
await lines 0 ^room nodes --dir lab
`

func TestOneTokenEnrolsAHundredWorkstations(t *testing.T) {
	e2e.Slow(t)
	e2e.Isolated(t, e2e.Dir(t), roomOfWorkstations, pathWithBinary(t), "COUNT=100")
}

func pathWithBinary(t *testing.T) string {
	return "PATH=" + filepath.Dir(e2e.Binary(t)) + ":" + os.Getenv("PATH") + ":/usr/sbin"
}
