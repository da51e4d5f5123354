#!/bin/bash
# A self-contained Slurm cluster on loopback, for tests.
#   slurm.sh start DIR PORTBASE CPUS NODES    (uses PORTBASE and one more port for each node)
#   slurm.sh stop DIR
# Clients need SLURM_CONF=DIR/slurm.conf. Extra slurm.conf lines: $SITE_CONF. Keep DIR short (sockets).
# Needs Debian's slurmctld slurmd slurm-client munge. Runs as the calling user.
set -eu
PATH=$PATH:/usr/sbin
usage() { echo "usage: $0 start DIR PORTBASE CPUS NODES | stop DIR" >&2; exit 2; }
[ $# -ge 2 ] || usage
dir=$(realpath -m "$2")
export SLURM_CONF=$dir/slurm.conf

# alive NAME: does the pid file name a live process of this site?
alive() { pid=$(cat "$dir/$1.pid" 2>/dev/null) && grep -qsaF "$dir/" "/proc/$pid/cmdline"; }

stop() {
	if alive slurmctld; then # job processes outlive slurmd, so cancel them first
		squeue -h -o %F | sort -u | xargs -r scancel || true
		for _ in $(seq 100); do [ -n "$(squeue -h)" ] || break; sleep 0.1; done
	fi
	for file in "$dir"/{slurmd-*,slurmctld,munged}.pid; do
		d=$(basename "$file" .pid)
		alive "$d" && kill -KILL "$pid" # nothing is kept, and an orderly stop takes seconds
		for _ in $(seq 100); do alive "$d" || break; sleep 0.02; done
	done
}

start() {
	local port=$1 cpus=$2 nodes=$3 host addr n
	# Slurm has no bind address: NoInAddrAny binds to what the host name resolves to.
	host=$(hostname -s)
	addr=$(getent ahostsv4 "$(hostname)" | awk '{print $1; exit}')
	[[ $addr == 127.* ]] || { echo "host name must resolve to loopback, not '$addr'" >&2; exit 1; }
	mkdir -p "$dir/state"
	cat >"$SLURM_CONF" <<-CONF
		ClusterName=site$port
		SlurmctldHost=$host($addr)
		SlurmctldPort=$port
		CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
		SlurmUser=$(id -un)
		SlurmdUser=$(id -un)
		AuthType=auth/munge
		AuthInfo=socket=$dir/munge.sock
		StateSaveLocation=$dir/state
		SlurmdSpoolDir=$dir/spool-%n
		SlurmctldPidFile=$dir/slurmctld.pid
		SlurmdPidFile=$dir/slurmd-%n.pid
		SlurmctldLogFile=$dir/slurmctld.log
		SlurmdLogFile=$dir/slurmd-%n.log
		MailProg=/bin/true
		ProctrackType=proctrack/linuxproc
		TaskPlugin=task/none
		SelectType=select/cons_tres
		SelectTypeParameters=CR_CPU_Memory
		DefMemPerCPU=512
		SlurmdParameters=config_overrides
		ReturnToService=2
		KillWait=5
		$(for n in $(seq "$nodes"); do
			echo "NodeName=n$n NodeHostname=$host NodeAddr=$addr Port=$((port + n)) CPUs=$cpus RealMemory=$((cpus * 1024))"
		done)
		PartitionName=main Nodes=ALL Default=YES MaxTime=1-0 State=UP
		${SITE_CONF:-}
	CONF
	mungekey -c -k "$dir/munge.key"
	munged -S "$dir/munge.sock" --key-file="$dir/munge.key" --origin="$addr" \
		--pid-file="$dir/munged.pid" --log-file="$dir/munged.log" --seed-file="$dir/munged.seed"
	trap stop EXIT
	slurmctld -f "$SLURM_CONF"
	for n in $(seq "$nodes"); do
		mkdir -p "$dir/spool-n$n"
		slurmd -f "$SLURM_CONF" -N "n$n"
	done
	for _ in $(seq 300); do
		[ "$(sinfo -h -o %t 2>/dev/null | sort -u)" != idle ] || { trap - EXIT; return; }
		sleep 0.2
	done
	echo "node did not come up; see $dir/*.log" >&2
	exit 1
}

case $1 in
start) [ $# = 5 ] || usage; start "$3" "$4" "$5" ;;
stop) stop ;;
*) usage ;;
esac
