# Goes before the other scripts, which run as root in namespaces of their own.
export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin LC_ALL=C.UTF-8
mkdir layers
mount -t tmpfs layers layers
for top in etc usr var; do
	mkdir layers/$top layers/$top.work
	mount -t overlay overlay -o "lowerdir=/$top,upperdir=$PWD/layers/$top,workdir=$PWD/layers/$top.work" /$top
done
# The machine's own systemd and site, if it has them, are out of reach.
mount -t tmpfs run /run
rm -rf /var/lib/forage
for person in ann bob; do
	useradd --create-home --home-dir "$PWD/$person" "test-$person"
done
trap 'tail -n 20 ./*.log' EXIT

as() { sudo -u "test-$1" sh -c "cd && $2"; }
same() { [ "$1" = "$2" ] || { echo "got '$1', and not '$2'" >&2 && false; }; }

# start and stop take the unit's file, and do what systemd would do with it. Only the main process is signalled.
setting() { sed -n "s/^$1=//p" "$unit"; }
start() {
	same "$(setting KillMode)" process
	local may=+$(setting AmbientCapabilities | sed 's/^CAP_//' | tr A-Z a-z)
	setpriv --reuid "$(setting User)" --regid "$(setting User)" --init-groups --reset-env --inh-caps $may --ambient-caps $may \
		$(setting ExecStart) 2>>system.log &
	peer=$!
	await forage status
}
stop() { kill $peer && wait $peer; }

# Ann is a user of the system's site, which has no cores. Bob lends his own.
forward_a_job() {
	sudo -u forage forage init --name system --cores 0 --listen 127.0.0.1:443 --worker-listen 127.0.0.1:4870
	start
	as bob "forage join $(sudo -u forage forage invite) --name desk --cores 2 --listen 127.0.0.1:0"
	as bob 'exec forage serve' 2>>desk.log &
	await as ann 'forage sites | grep "^desk .*online"'
	as ann 'echo hello > in && forage run --input in --output out -- sh -c "tr a-z A-Z < in > out; echo \$FORAGE_SITE >> out"'
	same "$(cat ann/out)" $'HELLO\ndesk'
	same "$(stat -c %U ann/out)" test-ann
	if as ann 'cat /var/lib/forage/site.key'; then false; fi
}
