# Runs each night on one ready machine of its fleet. Try it with: skein job run disk-report --wait
apiVersion: skein.dev/v1
kind: Job
metadata:
  name: disk-report
spec:
  fleet: batch
  command: [df, -h, /]
  schedule: {cron: "0 3 * * *", timeZone: Europe/Berlin}
  machines: One # or All
  timeout: 1h
  retries: 0
---
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata:
  name: batch
spec:
  replicas: 1
  template:
    spec:
      providerSpec:
        value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}
