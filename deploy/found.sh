#!/bin/sh
# The compose cluster's `init`. It founds the cluster once, and on every run hands each voter its
# own certificate and the host its clients'. The CA's key never leaves /authority.
set -eu
cluster=/authority/cluster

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

for voter in voter-1 voter-2 voter-3; do
    hand_out "$voter" "/$voter"
    if [ -d "$cluster/$voter/data" ]; then  # just founded, replaced or restored
        if [ -d "/$voter/$voter/data" ]; then
            mv "/$voter/$voter/data" "/$voter/$voter/data-before-$(date +%s)"
        fi
        mv "$cluster/$voter/data" "/$voter/$voter/data"
    fi
    chown -R 10001 "/$voter"
done

for file in "$cluster"/*.toml; do
    name=$(basename "$file" .toml)
    case $name in voter-*) ;; *) hand_out "$name" /access ;; esac
done
chown -R --reference=/access /access
