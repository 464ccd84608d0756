# Runs each night on one ready machine of the fleet worker. Try it with: skein job run invoices --wait
apiVersion: skein.dev/v1
kind: Job
metadata:
  name: invoices
spec:
  fleet: worker
  command: [./shop, invoices]
  schedule: {cron: "0 3 * * *", timeZone: Europe/Berlin}
  machines: One # or All
  timeout: 1h
  retries: 0
