unit=/usr/lib/systemd/system/forage.service
rm -f /etc/dpkg/dpkg.cfg.d/* # a container's leave out man pages
dpkg --install "$DIST"/forage_1.0.0_*.deb
same "$(forage version | cut -d' ' -f2)" 1.0.0
same "$(stat -c '%U %a' /var/lib/forage)" 'forage 755'
same "$(systemd-analyze verify $unit 2>&1 | sed '/forage/!d; /DelegateSubgroup/d')" ''
grep -q -- --require <<<"$(man forage-run)"
bash -c '. /usr/share/bash-completion/completions/forage && complete -p forage'

forward_a_job
sudo -u forage $(setting ExecReload)

# An upgrade and a restart leave alone both a task that the site has forwarded, and one that it runs.
stop
sed -i 's/^cores = 0/cores = 1/' /var/lib/forage/config.toml
start
sudo -u forage forage doctor
hold='sh -c "pwd; until [ -e go ]; do sleep 0.05; done; echo attempt \$FORAGE_ATTEMPT"'
jobs="$(as ann "forage submit --site desk -- $hold") $(as ann "forage submit --site system -- $hold")"
for job in $jobs; do await as ann "forage logs $job | grep /"; done
dpkg --install "$DIST"/forage_1.0.1_*.deb
grep -q 'the peer runs version 1.0.0' <<<"$(forage version 2>&1)"
stop
start
grep -q '"peer_version": "1.0.1"' <<<"$(forage version --json)"
for job in $jobs; do
	await as ann "forage logs $job | grep /"
	# A task in a jail knows its directory by another name, so the way there is through its process.
	for task in $(grep -lsz "^FORAGE_JOB=$job\$" /proc/[0-9]*/environ); do touch "${task%/*}/cwd/go" || true; done
	as ann "forage wait --timeout 2m $job"
	same "$(as ann "forage logs $job" | tail -n 1)" 'attempt 1'
done
same "$(as ann "forage run --site system -- grep -c '^Cap\(Amb\|Eff\|Prm\):.0*\$' /proc/self/status")" 3

# The worker's service joins a fleet, as on a workstation.
(
	unit=/usr/lib/systemd/system/forage-worker.service
	same "$(systemd-analyze verify $unit 2>&1 | sed '/forage/!d; /DelegateSubgroup/d')" ''
	sudo -u forage forage worker token room --uses 2 >token
	install -m 640 -g forage-worker token "$(setting ConditionPathExists)"
	setpriv --reuid "$(setting User)" --regid "$(setting User)" --init-groups --reset-env \
		$(setting ExecStart | sed 's/$FORAGE_WORKER_OPTIONS/--cores 7/') 2>>worker.log &
	await as ann 'forage nodes | grep ^room'
	as ann 'forage run --cores 7 -- true'
	kill $! && wait $!
)

stop
dpkg --purge forage
test ! -e /usr/bin/forage -a ! -e $unit -a -e /var/lib/forage/site.key

# The .rpm takes up the same site. Its one dependency is there, though rpm does not know that.
rpm --dbpath "$PWD/rpmdb" --install --nodeps "$DIST"/forage_1.0.1_*.rpm
start
await as ann 'forage run --site desk -- true'
stop
rpm --dbpath "$PWD/rpmdb" --erase forage
test ! -e /usr/bin/forage -a -e /var/lib/forage/site.key
