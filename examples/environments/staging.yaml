env: staging
replicas: 1
type: g6-nanode-1
soak: 0s
