#!/usr/bin/env bash
# Runs a command on the first of several hosts, which it makes out of namespaces. Needs root.
set -euo pipefail

usage() {
    cat >&2 <<'END'
usage: tests/hosts.sh [--rate RATE] CPUS... -- COMMAND [ARG...]

Makes a host for each list of CPUs, such as 0, 2-3 or all, and calls them node0, node1 and so on.
RATE, such as 1gbit or 10gbit, limits each host's link, eth0, in both directions.

The command runs on node0. There `on HOST WORDS...` is what ssh would be, and mpirun uses it; give
your own mpirun `--bind-to none`, or it leaves the CPU lists. The other hosts have no compiler, no
kernel cache, none of your environment, and a /tmp and /dev/shm of their own. They see this tree.
Nothing outlives the command. The exit status is its own, or 77 if namespaces are not allowed.

  tests/hosts.sh --rate 1gbit 0 1 -- plait run --hosts node0,node1 model.plait x.npy
END
    exit 2
}

self=$(realpath "$0")
tree=${self%/tests/*}
state=/run/hosts
namespaces=(--mount --net --pid --fork --kill-child --mount-proc)

# make_host NUMBER CPUS: a process that does nothing holds each host's namespaces.
make_host() {
    local name=node$1 address=10.77.0.$(($1 + 1)) cpus=$2 pid
    [[ $cpus != all ]] || cpus=$(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status)
    read -r pid < <(unshare --net --uts --ipc --mount sh -c 'echo $$; exec sleep infinity')
    echo "$pid $cpus" >"$state/$name"
    echo "$address $name" >>"$state/names"
    ip link add "$name" master hub up type veth peer name eth0 netns "$pid"
    on "$name" "hostname $name && ip link set lo up && ip address add $address/24 dev eth0 &&
        ip link set eth0 up"
    if [[ $rate ]]; then
        local shape=(root tbf rate "$rate" burst 128kb latency 20ms)
        tc qdisc add dev "$name" "${shape[@]}"
        on "$name" tc qdisc add dev eth0 "${shape[@]}"
    fi
    (($1 == 0)) || nsenter --target "$pid" --mount "$self" --isolate
}

isolate() {
    local path
    mount --rbind "$tree" "$state/tree"
    for path in /tmp /dev/shm; do
        mount -t tmpfs tmpfs "$path"
    done
    mkdir -p "$tree"
    mount --rbind "$state/tree" "$tree"
    path=${PLAIT_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/plait}
    [[ ! -d $path ]] || mount -t tmpfs tmpfs "$path"
    for path in $(type -P cc gcc clang); do
        mount --bind /dev/null "$path"
    done
}

write_agent() {
    cat >"$state/bin/on" <<END
#!/bin/sh
read -r pid cpus 2>/dev/null <"$state/\$1" || { echo "on: there is no host \$1" >&2; exit 255; }
shift
exec nsenter --target "\$pid" --net --uts --ipc --mount taskset --cpu-list "\$cpus" \\
    env -i PATH="\$PATH" HOME=/tmp \$(env | grep -E '^[A-Z]+SAN_OPTIONS=') sh -c "\$*"
END
    chmod +x "$state/bin/on"
    export PATH=$state/bin:$PATH OMPI_MCA_plm_rsh_agent=on PRTE_MCA_plm_ssh_agent=on
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
}

case ${1:-} in
--isolate)
    isolate
    exit
    ;;
--inside) shift ;;
*)
    [[ " $* " == *" -- "?* ]] || usage
    unshare "${namespaces[@]}" ip link add hub type bridge || exit 77
    exec unshare "${namespaces[@]}" "$self" --inside "$@"
    ;;
esac

rate=
if [[ $1 == --rate ]]; then
    rate=$2
    shift 2
fi
mount -t tmpfs tmpfs /run
mkdir -p "$state/bin" "$state/tree"
echo "127.0.0.1 localhost" >"$state/names"
mount --bind "$state/names" /etc/hosts
write_agent
ip link add hub up type bridge
for ((count = 0; $# > 0; count++)); do
    [[ $1 != -- ]] || break
    make_host "$count" "$1"
    shift
done
((count > 0)) || usage
read -r pid cpus <"$state/node0"
# This shell stays, as the first process of the namespace, to reap what the command leaves.
nsenter --target "$pid" --net --uts --ipc --mount --wd="$PWD" taskset --cpu-list "$cpus" "${@:2}"
exit
