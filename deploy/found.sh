#!/bin/sh
# The compose cluster's `init`. It founds the cluster once, and on every run hands each voter its
# own certificate and the host its clients'. The CA's key never leaves /authority.
set -eu
cluster=/authority/cluster
voters="voter-1 voter-2 voter-3"

if [ ! -d "$cluster" ]; then
    rm -rf "$cluster.new"
    fencepost init "$cluster.new" --hosts voter-1,voter-2,voter-3 \
        --client-hosts 127.0.0.1,127.0.0.1,127.0.0.1 "$@" >/dev/null
    mv "$cluster.new" "$cluster"
fi

hand_out() {  # NAME FOLDER
    mkdir -p "$2/$1"
    for part in "$1.toml" "$1/ca.pem" "$1/key.pem" "$1/cert.pem"; do
        cp -p "$cluster/$part" "$2/$part.new"
        mv "$2/$part.new" "$2/$part"
    done
}

has_new_data() {  # NAME. It was just founded, replaced or restored.
    [ -f "$cluster/$1/data/log.db" ]
}

# A running voter holds a lock on its data folder. Hand out nothing unless every swap can be made.
for voter in $voters; do
    data=/$voter/$voter/data
    if has_new_data "$voter" && [ -d "$data" ] && ! flock --nonblock "$data" true; then
        echo "fencepost: $voter is running, and a new data folder waits for it in $cluster;" \
            "stop it first, or delete $cluster/$voter/data to keep the one that it has" >&2
        exit 1
    fi
done

for voter in $voters; do
    data=/$voter/$voter/data
    hand_out "$voter" "/$voter"
    if has_new_data "$voter"; then
        rm -rf "$data.new"
        cp -a "$cluster/$voter/data" "$data.new"
        sync -f "$data.new"
        if [ -d "$data" ]; then
            flock --nonblock "$data" mv -T "$data" "$data-before-$(date +%s%N)"
        fi
        mv -T "$data.new" "$data"
        rm "$cluster/$voter/data/log.db"  # first, so that the rest is never handed out again
        rm -r "$cluster/$voter/data"
    fi
    chown -R 10001 "/$voter"
done

for file in "$cluster"/*.toml; do
    name=$(basename "$file" .toml)
    case $name in voter-*) ;; *) hand_out "$name" /access ;; esac
done
chown -R --reference=/access /access
