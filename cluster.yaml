# Runs shoal on several Linux hosts, with a node on each. See docs/remote.md.
# Fill in the addresses and ssh_user, then run this in the checkout:
#
#   RAY_USAGE_STATS_ENABLED=0 .venv/bin/ray up cluster.yaml
cluster_name: shoal

provider:
  type: local
  # The addresses at which the hosts reach each other. Three hosts outlive the loss of one.
  head_ip: HEAD
  worker_ips: [WORKER_1, WORKER_2]

auth:
  ssh_user: USER
  # The head logs in to the workers, so Ray copies this key there. Make one for this cluster alone.
  ssh_private_key: ~/.ssh/shoal

auth_mode: token

file_mounts:
  # Outside the checkout this file is missing, so Ray fails before it copies the wrong folder.
  ~/shoal/code/cluster.yaml: cluster.yaml
  ~/shoal/code: .
rsync_exclude: [.git, .venv, .shoal]
rsync_filter: [.gitignore]

setup_commands:
  - make -C ~/shoal/code .venv/installed

# This starts Ray too, and sets up the workers. Settings go before it, as in SHOAL_MAX_APPS=100.
head_start_ray_commands:
  - ~/shoal/code/.venv/bin/shoal start --cluster-file ~/ray_bootstrap_config.yaml

# Left out, this would default to commands that stop and start Ray.
worker_start_ray_commands: []
