env: production
replicas: 3
type: g6-standard-1
soak: 1m
