# Posts trouble and rollouts to a webhook. Try it with: skein notifier test ops
apiVersion: skein.dev/v1
kind: Notifier
metadata:
  name: ops
spec:
  url:
    secret: {name: ops-hook, key: url}
  format: webhook # or slack
  events: [Trouble, Rollouts]
  fleets: ["shop-*"]
---
# A real URL is a credential. Keep it out of git: skein create secret ops-hook --from-file url=FILE
apiVersion: skein.dev/v1
kind: Secret
metadata:
  name: ops-hook
stringData:
  url: https://hooks.invalid/skein
