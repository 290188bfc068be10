# The control plane, and DNS. The folder that all containers share is /cluster.
ip address add 10.96.0.1/32 dev lo  # the service `kubernetes`, so that no kube-proxy is needed
cd /cluster
etcd --data-dir /tmp/etcd --unsafe-no-fsync 2>etcd.log &
kube-apiserver --etcd-servers=http://localhost:2379 --secure-port=443 \
    --tls-cert-file=api.pem --tls-private-key-file=api.key --token-auth-file=tokens \
    --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/24 \
    --service-account-issuer=https://10.96.0.1 --service-account-key-file=ca.key \
    --service-account-signing-key-file=ca.key --kubelet-preferred-address-types=InternalIP \
    --kubelet-client-certificate=ca.pem --kubelet-client-key=ca.key 2>api.log &
until kubectl --kubeconfig=config get --raw=/readyz; do sleep 1; done
kube-controller-manager --kubeconfig=config --leader-elect=false --root-ca-file=ca.pem \
    --kube-api-qps=200 --kube-api-burst=400 --pvclaimbinder-sync-period=2s 2>controllers.log &
kube-scheduler --kubeconfig=config --leader-elect=false 2>scheduler.log &
exec dnsmasq --keep-in-foreground --user=root --no-resolv --no-hosts --addn-hosts=/cluster/hosts \
    --local=/#/
