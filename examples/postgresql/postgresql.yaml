# One PostgreSQL server whose data outlives its machine, and clients that find it.
# Change the password in both places first. Nothing here backs the database up.
#
#   skein apply -f examples/postgresql/postgresql.yaml --wait
#
# Then, as root on a client:
#
#   PGSERVICEFILE=/etc/app/pg_service.conf psql service=db
apiVersion: skein.dev/v1
kind: Secret
metadata:
  name: db
stringData:
  password: change-me
  pgpass: "*:5432:app:app:change-me"
---
apiVersion: skein.dev/v1
kind: ConfigBundle
metadata:
  name: db
spec:
  engine: exec
  path: ./server
---
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata:
  name: db
spec:
  replicas: 1
  slots:
    volumes:
      - {name: data, sizeGB: 10, mountPath: /var/lib/postgresql, filesystem: ext4}
  template:
    spec:
      providerSpec:
        value:
          region: us-ord
          type: g6-standard-1
          image: linode/debian12
          privateIP: true
      config:
        bundle: db
        secrets:
          - {name: db, key: password, path: /etc/app/password}
      # Other customers share the private network, so only the clients' addresses may log in.
      discovery:
        - fleet: app
          path: /etc/app/pg_hba.conf
          template: |
            local all postgres peer
            {{range .}}host app app {{.addresses.private}}/32 scram-sha-256
            {{end}}
          onChange: [systemctl, reload, postgresql@15-main.service]
      readiness:
        - name: postgresql
          exec: [pg_isready, --quiet]
      drain:
        steps: [{stopUnit: postgresql@15-main.service}]
        resumeSteps: [{startUnit: postgresql@15-main.service}]
---
apiVersion: skein.dev/v1
kind: ConfigBundle
metadata:
  name: app
spec:
  engine: exec
  path: ./client
---
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata:
  name: app
spec:
  replicas: 1
  template:
    spec:
      providerSpec:
        value:
          region: us-ord
          type: g6-nanode-1
          image: linode/debian12
          privateIP: true
      config:
        bundle: app
        secrets:
          - {name: db, key: pgpass, path: /etc/app/pgpass}
      discovery:
        - fleet: db
          path: /etc/app/pg_service.conf
          template: |
            [db]
            dbname=app
            user=app
            passfile=/etc/app/pgpass
            connect_timeout=2
            {{range .}}{{if eq .slot "db-0"}}host={{.addresses.private}}{{end}}{{end}}
