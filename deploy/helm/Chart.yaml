apiVersion: v2
name: fencepost
description: A replicated session store with fenced leases and exactly-once writes
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.26.0-0"
