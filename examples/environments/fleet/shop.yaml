# One set of files for staging and production. It is safe in the sandbox. From the folder above:
#
#   CGO_ENABLED=0 GOOS=linux go build -o build/shop ./shop
#   skein create secret shop-staging --from-env-file example.env
#   skein apply -f fleet --var-file staging.yaml --var version=1.4.2 --wait
apiVersion: skein.dev/v1
kind: ConfigBundle
metadata:
  name: shop-${{ env }}
spec:
  engine: files
  path: ../build
---
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata:
  name: web-${{ env }}
spec:
  replicas: ${{ replicas }}
  release: {command: [./shop, migrate]}
  strategy:
    soak: ${{ soak }}
    autoRollback: true
  template:
    spec:
      providerSpec:
        value: {region: us-ord, type: "${{ type }}", image: linode/debian12}
      app:
        bundle: shop-${{ env }}
        command: [./shop, serve]
        port: 8080
        health: /healthz
        env: {STAGE: "${{ env }}", VERSION: "${{ version }}"}
        envFrom: ["shop-${{ env }}"]
---
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata:
  name: worker-${{ env }}
spec:
  replicas: 1
  after: ["web-${{ env }}"] # so that it finds the migration done
  strategy:
    soak: ${{ soak }}
  template:
    spec:
      providerSpec:
        value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}
      app:
        bundle: shop-${{ env }}
        command: [./shop, work]
        env: {STAGE: "${{ env }}", VERSION: "${{ version }}"}
        envFrom: ["shop-${{ env }}"]
---
apiVersion: skein.dev/v1
kind: Job
metadata:
  name: invoices-${{ env }}
spec:
  fleet: worker-${{ env }}
  command: [./shop, invoices]
  schedule: {cron: "0 3 * * *", timeZone: Europe/Berlin}
