package main

import (
	"testing"

	"forage/internal/tests/e2e"
)

// The campus has no route, and no name service. All that it can reach is a proxy that wants a login, and that connects only to
// port 443. Of the two members outside, only the hub listens there.
const behindAProxy = `
mount -t tmpfs run /run
echo '10.1.0.1 hub.test' >hosts && mount --bind hosts /etc/hosts
ip netns add campus
ip link add outside type veth peer name inside netns campus
ip address add 10.1.0.1/32 dev lo
ip address add 10.2.0.1/24 dev outside && ip link set outside up
ip -n campus address add 10.2.0.2/24 dev inside && ip -n campus link set inside up && ip -n campus link set lo up
nft add table ip wall '{ chain in { type filter hook input priority 0; iifname outside tcp dport != { 3128, 1080 } drop; }; }'
campus() { ip netns exec campus sh -c 'umount /etc/hosts && exec "$@"' sh "$@"; }
printf 'Port 3128\nListen 10.2.0.1\nConnectPort 443\nBasicAuth ann sesame\nLogLevel Connect\n' >tinyproxy.conf
tinyproxy -d -c tinyproxy.conf >proxy.log 2>&1 &
microsocks -i 10.2.0.1 -p 1080 -u ann -P 'se/same' >socks.log 2>&1 &
trap 'tail -n 20 ./*.log' ERR

export HOME=$PWD
forage init --name hub --cores 0 --listen 10.1.0.1:443 --announce hub.test:443 --dir hub
forage serve --dir hub 2>hub.log &
await forage status --dir hub
forage join "$(forage invite --dir hub)" --name far --cores 1 --memory 8G --listen 10.1.0.1:4770 --dir far
forage serve --dir far 2>far.log &
await forage status --dir far

join() { campus env "$1" forage join "$(forage invite --dir hub)" --name "$2" --cores 1 --memory 8G --dir "$2" "${@:3}" 2>&1; }
grep -q 'cannot reach' <<<"$(join A=b walled)"
grep -q 'wants a login' <<<"$(join HTTPS_PROXY=http://ann:wrong@10.2.0.1:3128 walled)"
join HTTPS_PROXY=http://ann:sesame@10.2.0.1:3128 walled --no-listen
campus env HTTPS_PROXY=http://ann:sesame@10.2.0.1:3128 forage serve --dir walled 2>walled.log &
# This one believes that it can be dialled.
join A=b socks --listen 10.2.0.2:4770 --proxy socks5://ann:se%2Fsame@10.2.0.1:1080
[ "$(stat -c %a socks/config.toml)" = 600 ]
campus env NO_PROXY=10.2.0.2 forage serve --dir socks 2>socks-site.log &

head -c 4M /dev/urandom >big
for pair in 'walled far' 'far walled' 'socks far' 'far socks' 'walled socks'; do
	set -- $pair
	await sh -c "forage sites --dir $1 | grep '^$2 .*online'"
	[ "$(timeout 120 forage run --dir $1 --site $2 --input big -- sh -c 'cksum <big')" = "$(cksum <big)" ]
done
await forage rotate-key --dir walled
grep -q 'CONNECT hub.test:443' proxy.log
if grep sesame walled.log; then false; fi
`

func TestASiteWithOnlyAProxyWorksWithEveryMember(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"tinyproxy", "microsocks", "nft"} {
		e2e.Need(t, program)
	}
	e2e.Isolated(t, e2e.Dir(t), behindAProxy, pathWithBinary(t))
}
