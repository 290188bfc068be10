# A node: containerd and a kubelet. $1 is its number, and the rest are archives of images.
number=$1
shift
mount --make-rshared /
# Its pods' control groups go inside the container's own.
for group in $(findmnt --noheadings --list --output TARGET --types cgroup); do
    mount -o remount,bind,rw "$group"
done
# A kubelet would set these for the whole machine, so it is given files of its own instead.
for setting in kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes \
    vm/overcommit_memory vm/panic_on_oom; do
    cat /proc/sys/$setting >"/run/${setting##*/}"
    mount --bind "/run/${setting##*/}" /proc/sys/$setting
done
ln -s /dev/null /dev/kmsg  # it wants the kernel's log, and does without
mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
    "type": "bridge", "isDefaultGateway": true, "mtu": $(cat /sys/class/net/eth0/mtu),
    "ipam": {"type": "host-local", "subnet": "10.244.$number.0/24"}}]}
END
cat >/etc/containerd.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/$PAUSE:latest"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
cni.bin_dir = "/usr/lib/cni"
END
cat >/etc/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: /cluster/ca.pem}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDomain: cluster.local
clusterDNS: [10.96.0.1]
resolvConf: ""
failSwapOn: false
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 100Mi}
syncFrequency: 5s  # how soon a Secret's change reaches a pod
END
containerd --config /etc/containerd.toml 2>"/cluster/containerd-$number.log" &
for archive in "$@"; do ctr --namespace k8s.io images import "$archive"; done
exec kubelet --config=/etc/kubelet.yaml --kubeconfig=/cluster/config \
    --node-labels="topology.kubernetes.io/zone=zone-$((number % 3))" 2>"/cluster/kubelet-$number.log"
