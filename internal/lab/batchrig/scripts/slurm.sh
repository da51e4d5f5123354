#!/bin/bash
# A self-contained Slurm cluster on loopback, for tests.
#   slurm.sh start DIR PORTBASE CPUS NODES [campus] [accounting]    (uses PORTBASE, and NODES + 1 more ports)
#   slurm.sh stop DIR
# Clients need SLURM_CONF=DIR/slurm.conf. Extra slurm.conf lines: $SITE_CONF. Keep DIR short (sockets).
# Needs Debian's slurmctld slurmd slurm-client munge, and for accounting slurmdbd and mariadb-server. Runs as the calling user.
# With "campus" the nodes are those of the function of that name, whatever CPUS says.
set -eu
PATH=$PATH:/usr/sbin
usage() { echo "usage: $0 start DIR PORTBASE CPUS NODES [campus] [accounting] | stop DIR" >&2; exit 2; }
[ $# -ge 2 ] || usage
dir=$(realpath -m "$2")
export SLURM_CONF=$dir/slurm.conf

# alive NAME: does the pid file name a live process of this site?
alive() { pid=$(cat "$dir/$1.pid" 2>/dev/null) && grep -qsaF "$dir/" "/proc/$pid/cmdline" "/proc/$pid/environ"; }

stop() {
	if alive slurmctld; then # job processes outlive slurmd, so cancel them first
		squeue -h -o %F | sort -u | xargs -r scancel || true
		for _ in $(seq 100); do [ -n "$(squeue -h)" ] || break; sleep 0.1; done
	fi
	for file in "$dir"/{slurmd-*,slurmctld,slurmdbd,mariadbd,munged}.pid; do
		d=$(basename "$file" .pid)
		alive "$d" && kill -KILL "$pid" # nothing is kept, and an orderly stop takes seconds
		for _ in $(seq 100); do alive "$d" || break; sleep 0.02; done
	done
}

# node NAME NUMBER SETTINGS... prints a node's line.
node() { echo "NodeName=$1 NodeHostname=$host NodeAddr=$addr Port=$((port + 1 + $2)) ${*:3}"; }

alike() {
	for n in $(seq "$nodes"); do node "n$n" "$n" "CPUs=$cpus RealMemory=$((cpus * 1024))"; done
	echo "PartitionName=main Nodes=ALL Default=YES MaxTime=1-0 State=UP"
}

# campus has what real clusters have: unlike nodes, GPUs of several types, and partitions that overlap.
campus() {
	for n in {0..5}; do ln -s /dev/null "$dir/gpu$n"; done # the GPUs are only counted, but must be devices
	cat >"$dir/gres.conf" <<-CONF
		NodeName=g1 Name=gpu Type=a100 File=$dir/gpu[0-1]
		NodeName=g2 Name=gpu Type=v100 File=$dir/gpu2
		NodeName=g2 Name=gpu Type=1g.5gb File=$dir/gpu[3-5]
	CONF
	node c1 1 CPUs=4 RealMemory=8192 Features=intel
	node c2 2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=32768 Features=amd,ib
	node g1 3 CPUs=8 RealMemory=32768 Features=amd,a100_80gb Gres=gpu:a100:2
	node g2 4 CPUs=4 RealMemory=16384 Features=intel Gres=gpu:v100:1,gpu:1g.5gb:3
	node w1 5 CPUs=8 RealMemory=16384 Features=amd,ib
	cat <<-CONF
		GresTypes=gpu
		SelectTypeParameters=CR_Core_Memory
		PreemptType=preempt/partition_prio
		PreemptMode=REQUEUE
		PartitionName=DEFAULT PriorityTier=10 PreemptMode=OFF
		PartitionName=long Nodes=c2 MaxTime=7-0 MaxMemPerCPU=4096
		PartitionName=short Nodes=c1,c2 Default=YES MaxTime=1:00:00
		PartitionName=large Nodes=c1,c2 MaxTime=14-0 MinNodes=2
		PartitionName=closed Nodes=c1 RootOnly=YES
		PartitionName=gpu Nodes=g1,g2 MaxTime=1-0
		PartitionName=whole Nodes=w1 MaxTime=2-0 OverSubscribe=EXCLUSIVE
		PartitionName=scavenger Nodes=c1,c2,g1,g2,w1 MaxTime=4:00:00 PriorityTier=1 PreemptMode=REQUEUE
	CONF
}

accounting() {
	cat <<-CONF
		AccountingStorageType=accounting_storage/slurmdbd
		AccountingStorageHost=$addr
		AccountingStoragePort=$((port + 1))
		AccountingStoragePass=$dir/munge.sock
		AccountingStorageEnforce=associations,limits,qos
		$(grep -qs Name=gpu "$dir/gres.conf" && echo AccountingStorageTRES=gres/gpu)
	CONF
}

# await COMMAND... repeats a command until it succeeds, for up to two minutes.
await() {
	for _ in $(seq 600); do
		"$@" >/dev/null 2>&1 && return
		sleep 0.2
	done
	echo "gave up waiting for: $*; see $dir/*.log" >&2
	exit 1
}

start_database() {
	export MYSQL_UNIX_PORT=$dir/mariadb.sock
	# A MariaDB that starts removes all temporary tables in its tmpdir, so no two may share one.
	local options=(--no-defaults --datadir="$dir/db" --tmpdir="$dir" --user="$(id -un)"
		--innodb-log-file-size=8M --innodb-flush-log-at-trx-commit=0)
	mariadb-install-db "${options[@]}" --skip-test-db >"$dir/mariadb.log" 2>&1 || { cat "$dir/mariadb.log" >&2; exit 1; }
	setsid mariadbd "${options[@]}" --skip-networking --skip-grant-tables --socket="$MYSQL_UNIX_PORT" \
		--pid-file="$dir/mariadbd.pid" >>"$dir/mariadb.log" 2>&1 &
	await test -S "$MYSQL_UNIX_PORT"
	install -m 600 /dev/stdin "$dir/slurmdbd.conf" <<-CONF
		DbdHost=$host
		DbdAddr=$addr
		DbdPort=$((port + 1))
		CommunicationParameters=NoInAddrAny
		SlurmUser=$(id -un)
		AuthType=auth/munge
		AuthInfo=socket=$dir/munge.sock
		StorageType=accounting_storage/mysql
		StorageHost=localhost
		PidFile=$dir/slurmdbd.pid
		LogFile=$dir/slurmdbd.log
		$plugins
	CONF
	slurmdbd
	await sacctmgr show cluster
	sacctmgr -i add cluster "site$port"
}

all_idle() { [ "$(sinfo -h -o %t | sort -u)" = idle ]; }

start() {
	local port=$1 cpus=$2 nodes=$3 layout=alike has_accounting=false plugins="" tools host addr n
	[[ " $* " != *" campus "* ]] || layout=campus
	[[ " $* " != *" accounting "* ]] || has_accounting=true
	tools=$(dirname "$(command -v slurmd)")
	if [ -e "$tools/plugins" ]; then # this is the newer Slurm, which .ci/install-batch has unpacked
		plugins=PluginDir=$tools/plugins
		echo CgroupPlugin=disabled >"$dir/cgroup.conf"
	fi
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
		$([ $layout = campus ] || echo SelectTypeParameters=CR_CPU_Memory)
		DefMemPerCPU=512
		SlurmdParameters=config_overrides
		ReturnToService=2
		KillWait=5
		$plugins
		$($layout)
		$(! $has_accounting || accounting)
		${SITE_CONF:-}
	CONF
	mungekey -c -k "$dir/munge.key"
	munged -S "$dir/munge.sock" --key-file="$dir/munge.key" --origin="$addr" \
		--pid-file="$dir/munged.pid" --log-file="$dir/munged.log" --seed-file="$dir/munged.seed"
	trap stop EXIT
	! $has_accounting || start_database
	slurmctld -f "$SLURM_CONF"
	for n in $(sed -n 's/^NodeName=\([^ ]*\) .*/\1/p' "$SLURM_CONF"); do
		mkdir -p "$dir/spool-$n"
		slurmd -f "$SLURM_CONF" -N "$n" -d "$tools/slurmstepd"
	done
	await all_idle
	trap - EXIT
}

case $1 in
start) [ $# -ge 5 ] || usage; start "${@:3}" ;;
stop) stop ;;
*) usage ;;
esac
