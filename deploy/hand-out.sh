#!/bin/sh
# The compose cluster's `init`. It makes the cluster's files once, and on every run hands each voter
# its own certificate and the host its clients'. The CA's key never leaves /authority.
set -eu
cluster=/authority/cluster

if [ ! -d "$cluster" ]; then
    rm -rf "$cluster.new"
    fencepost init "$cluster.new" --shared --hosts voter-1,voter-2,voter-3 \
        --client-hosts 127.0.0.1,127.0.0.1,127.0.0.1 "$@" >/dev/null
    touch "$cluster.new/unfounded"
    mv "$cluster.new" "$cluster"
fi

hand_out() {  # FOLDER SETTINGS NAME
    mkdir -p "$1/$3"
    for part in "$2" "$3/ca.pem" "$3/key.pem" "$3/cert.pem"; do
        cp -p "$cluster/$part" "$1/$part.new"
        mv "$1/$part.new" "$1/$part"
    done
}

for voter in voter-1 voter-2 voter-3; do
    hand_out "/$voter" voters.toml "$voter"
    chown 10001 "/$voter" "/$voter/voters.toml" "/$voter/$voter" "/$voter/$voter"/*.pem
done

for file in "$cluster"/*.toml; do
    name=$(basename "$file" .toml)
    case $name in voters | voter-*) ;; *) hand_out /access "$name.toml" "$name" ;; esac
done
chown -R --reference=/access /access
