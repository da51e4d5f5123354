#!/bin/bash
# A self-contained one-node Grid Engine cell, for tests. Run as root.
#   gridengine.sh start DIR PORTBASE CPUS    (uses PORTBASE and PORTBASE+1)
#   gridengine.sh stop DIR
# The daemons listen on every interface, so the cell gets a network namespace, named like DIR,
# with only loopback. Clients: "DIR/run qstat" (enters it). Extra scheduler lines: $SITE_CONF.
# Needs Debian's gridengine-master gridengine-exec gridengine-client, and iproute2.
set -eu
usage() { echo "usage: $0 start DIR PORTBASE CPUS | stop DIR" >&2; exit 2; }
[ $# -ge 2 ] || usage
dir=$(realpath -m "$2")
ns=$(basename "$dir")
lib=/usr/lib/gridengine share=/usr/share/gridengine

stop() { # the namespace holds exactly this cell's daemons and jobs
	[ -e "/run/netns/$ns" ] || return 0
	for _ in $(seq 150); do
		pids=$(ip netns pids "$ns")
		[ -n "$pids" ] || break
		kill -KILL $pids 2>/dev/null || true # nothing is kept, and an orderly stop takes many seconds
		sleep 0.1
	done
	ip netns del "$ns"
}

start() {
	local port=$1 cpus=$2 run=$dir/run common=$dir/default/common
	mkdir -p "$common" "$dir"/{spooldb,execd,tmp,qmaster/job_scripts}
	ln -sfn -t "$dir" /var/lib/gridengine/{bin,lib,util,utilbin}
	sed -e "s|/var/spool/gridengine|$dir|" -e '/^admin_user/s/ .*/ none/' \
		$share/default-bootstrap >"$common/bootstrap"
	echo localhost >"$common/act_qmaster"
	echo "localhost $(hostname)" >"$common/host_aliases"
	cat >"$run" <<-RUN
		#!/bin/sh
		export SGE_ROOT='$dir' SGE_CELL=default SGE_QMASTER_PORT=$port SGE_EXECD_PORT=$((port + 1))
		exec nsenter --net=/run/netns/$ns "\$@"
	RUN
	chmod +x "$run"
	ip netns add "$ns"
	trap stop EXIT
	ip -n "$ns" link set lo up
	# A job's processes are known, and killed, by a group ID from this range, so cells must not share one.
	local gid=$((20000 + port % 2000 * 20))
	sed -e "s|/var/spool/gridengine|$dir|" -e '/^min_[ug]id/s/ .*/ 0/' -e "/^gid_range/s/ .*/ $gid-$((gid + 19))/" \
		-e '/^mailer/s| .*| /bin/true|' $share/default-configuration >"$dir/global"
	"$run" $lib/spoolinit berkeleydb libspoolb "$dir/spooldb" init
	"$run" $lib/spooldefaults configuration "$dir/global"
	"$run" $lib/spooldefaults complexes $share/util/resources/centry
	"$run" $lib/spooldefaults usersets $share/util/resources/usersets
	"$run" $lib/spooldefaults managers root
	"$run" sge_qmaster
	for _ in $(seq 300); do "$run" qconf -sh &>/dev/null && break; sleep 0.2; done
	{
		printf '%s\n' 'pe_name smp' "slots $cpus" 'user_lists NONE' 'xuser_lists NONE' \
			'start_proc_args NONE' 'stop_proc_args NONE' 'allocation_rule $pe_slots' \
			'control_slaves FALSE' 'job_is_first_task TRUE' 'urgency_slots min' \
			'accounting_summary FALSE' 'qsort_args NONE' >"$dir/pe"
		"$run" qconf -Ap "$dir/pe"
		# No load alarm: it would close the queue on a busy test box. A job's TMPDIR is named by its
		# number, so cells that shared /tmp would remove each other's.
		"$run" qconf -sq | edit 'qname main' 'hostlist localhost' "slots $cpus" 'pe_list smp' \
			'load_thresholds NONE' 'shell /bin/sh' 'h_rt 24:00:00' "tmpdir $dir/tmp" >"$dir/queue"
		"$run" qconf -Aq "$dir/queue"
		"$run" qconf -as localhost
	} >>"$dir/setup.log" 2>&1
	if [ "${SITE_CONF:-}" ]; then
		mapfile -t lines <<<"$SITE_CONF"
		"$run" qconf -ssconf | edit "${lines[@]}" >"$dir/sched"
		"$run" qconf -Msconf "$dir/sched" >>"$dir/setup.log" 2>&1
	fi
	"$run" sge_execd
	for _ in $(seq 300); do
		"$run" qselect -qs u &>/dev/null || { trap - EXIT; return; } # no queue is "unknown"
		sleep 0.2
	done
	echo "cell did not come up; see $dir/qmaster/messages" >&2
	exit 1
}

# edit 'KEY VALUE'...: replace those keys' lines in the text on stdin.
edit() {
	local kv script=""
	for kv; do script+="s|^${kv%% *} .*|$kv|;"; done
	sed "$script"
}

case $1 in
start) [ $# = 4 ] || usage; start "$3" "$4" ;;
stop) stop ;;
*) usage ;;
esac
