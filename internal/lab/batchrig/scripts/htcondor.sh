#!/bin/bash
# A self-contained HTCondor pool on loopback, for tests.
#   htcondor.sh start DIR PORT CPUS
#   htcondor.sh stop DIR
# Clients need CONDOR_CONFIG=DIR/condor_config. Extra config lines: $SITE_CONF. HTCondor's commands
# must be on PATH. Started by root, the pool runs each job as its owner; else all as the caller.
set -eu
usage() { echo "usage: $0 start DIR PORT CPUS | stop DIR" >&2; exit 2; }
[ $# -ge 2 ] || usage
dir=$(realpath -m "$2")

alive() { pid=$(cat "$dir/log/master.pid" 2>/dev/null) && grep -qsaF "$dir/" "/proc/$pid/cmdline"; }

stop() { # QUIT is the fast shutdown: the master ends its daemons and their jobs
	alive || return 0
	kill -QUIT "$pid"
	for _ in $(seq 300); do alive || return 0; sleep 0.1; done
	echo "condor_master $pid did not stop" >&2
	exit 1
}

start() {
	local port=$1 cpus=$2 user
	mkdir -p "$dir"/{log,spool,execute}
	user=$(id -un)
	if [ "$user" = root ]; then
		user=daemon
		chown "$user" "$dir"/{log,spool,execute}
	fi
	export CONDOR_CONFIG=$dir/condor_config
	cat >"$dir/condor_config" <<-CONF
		RELEASE_DIR = $(dirname "$(dirname "$(realpath "$(command -v condor_master)")")")
		LIBEXEC = \$(RELEASE_DIR)/libexec/condor
		CONDOR_IDS = $(id -u "$user").$(id -g "$user")
		LOCAL_DIR = $dir
		DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
		CONDOR_HOST = 127.0.0.1
		COLLECTOR_HOST = 127.0.0.1:$port
		SHARED_PORT_PORT = $port
		NETWORK_INTERFACE = 127.0.0.1
		BIND_ALL_INTERFACES = false
		ENABLE_IPV6 = false
		NETWORK_HOSTNAME = localhost
		SCHEDD_NAME = site$port@
		STARTD_NAME = site$port@
		UID_DOMAIN = site$port
		TRUST_UID_DOMAIN = true
		FILESYSTEM_DOMAIN = site$port
		SEC_DEFAULT_AUTHENTICATION = REQUIRED
		SEC_DEFAULT_AUTHENTICATION_METHODS = FS
		ALLOW_READ = *
		ALLOW_WRITE = *
		ALLOW_DAEMON = $user@* condor@* root@*
		ALLOW_NEGOTIATOR = $user@* condor@* root@*
		ALLOW_ADMINISTRATOR = $user@* condor@* root@*
		NUM_CPUS = $cpus
		MEMORY = $((cpus * 1024))
		# Leave the host alone: no reports, mail, sysctls, cgroups, containers or URL plugins.
		CONDOR_DEVELOPERS = NONE
		CONDOR_DEVELOPERS_COLLECTOR = NONE
		MAIL = /bin/true
		ENABLE_KERNEL_TUNING = false
		BASE_CGROUP =
		DOCKER =
		SINGULARITY =
		JAVA =
		STARTD_DETECT_GPUS =
		ENABLE_URL_TRANSFERS = false
		RunBenchmarks = false
		${SITE_CONF:-}
	CONF
	condor_master -pidfile "$dir/log/master.pid"
	trap stop EXIT
	for _ in $(seq 300); do
		if [ -n "$(condor_status -schedd -af Name 2>/dev/null)" ] && [ -n "$(condor_status -af Name 2>/dev/null)" ]; then
			trap - EXIT
			return
		fi
		sleep 0.3
	done
	echo "pool did not come up; see $dir/log" >&2
	exit 1
}

case $1 in
start) [ $# = 4 ] || usage; start "$3" "$4" ;;
stop) stop ;;
*) usage ;;
esac
