# Every setting of /etc/skein/controld.yaml. `skein-controld init` and `join`
# write a short file for you. Only name, advertise and linode.tokenFile must be
# set; the other values here are the defaults. Restart the server after a change.

# This server's name, unique in the cluster.
name: ctl-1

# The address at which operators, agents and the other servers reach this one.
advertise: 203.0.113.10

# The address to listen on.
bind: 0.0.0.0

ports:
  api: 7440     # skein and kubectl
  agent: 7441   # agents, and their package at first boot
  raft: 7442    # the other servers
  gossip: 7443  # servers and agents, TCP and UDP

# The Raft log and the cluster key. For any other folder, give the unit a
# drop-in with ReadWritePaths=.
dataDir: /var/lib/skein

# Stable names by which agents reach the servers, such as
# [skein.example.com:7441]. If empty, the servers' addresses are used.
agentEndpoints: []

# The skein-agent debs and rpms that new machines install.
agentPackages: /usr/share/skein/agent

# Further Raft addresses (host:port) to try, for when every server has moved.
peers: []

linode:
  # The packaged unit reads this path as root and hands the token to the server.
  tokenFile: /etc/skein/linode-token
  # How long one call may take.
  timeout: 30s
  # Only for a simulator.
  #url: http://127.0.0.1:8080

# How this server reaches container registries, to resolve tags. Give every
# server the same settings. Podman on the machines has its own.
registries:
  # Registries that may be called without TLS, as images name them. 127.0.0.1,
  # localhost and private IPv4 addresses need not be listed.
  #plainHTTP: [registry.internal:5000]
  # Certificates to trust beside the system's, in PEM form.
  #caFile: /etc/skein/registry-ca.pem

timing:
  # An agent is silent after three missed heartbeats.
  heartbeat: 10s
  # How often the fleet is compared with Linode's list of instances.
  inventory: 60s
  # How long server and agent certificates are valid. They are renewed automatically.
  certificates: 720h

# Scheduled backups are off until dir or s3 is set. Whichever server leads takes
# them, so give every server the same settings.
backups:
  every: 1h
  # How many of this cluster's backups are kept.
  keep: 48
  # A folder that the user skein can write. For any other than this one, give
  # the unit a drop-in with ReadWritePaths=.
  #dir: /var/backups/skein
  # Or a bucket.
  s3:
    #endpoint: us-ord-1.linodeobjects.com
    #bucket: example-backups
    #prefix: skein
    # It has aws_access_key_id and aws_secret_access_key, and the user skein can read it.
    #credentialsFile: /etc/skein/s3-credentials
    #region: auto

# A guard against a costly typo: the most machines that the cluster may hold.
maxMachines: 1000

# debug, info, warn or error.
logLevel: info
