# Runs shoal on ONE remote Linux machine: shoal can't yet span several. See docs/remote.md.
# Fill in head_ip and ssh_user, then run this in the checkout:
#
#   RAY_USAGE_STATS_ENABLED=0 .venv/bin/ray up cluster.yaml
cluster_name: shoal

provider:
  type: local
  head_ip: YOUR_HOST
  worker_ips: []

auth:
  ssh_user: YOUR_USER # name the key in ~/.ssh/config: Ray would copy an ssh_private_key over

# This only keeps your own Ray token from being copied. `shoal up` always makes and requires one.
auth_mode: disabled

file_mounts:
  # Outside the checkout this file is missing, so Ray fails before it copies the wrong folder.
  ~/shoal-remote/code/cluster.yaml: cluster.yaml
  ~/shoal-remote/code: .
rsync_exclude: [.git, .venv, .shoal]
rsync_filter: [.gitignore]

setup_commands:
  - make -C ~/shoal-remote/code .venv/installed

# `shoal up` starts Ray itself. One that is running ends first, so that old and new code don't mix.
head_start_ray_commands:
  - |
    set -e
    cd ~/shoal-remote
    mkdir -p data
    # The pattern spares a process that has since been given the same pid.
    if [ -e pid ]; then pkill -TERM -F pid -f 'shoal up' || true; fi
    flock --verbose --wait 60 data/lock rm -f data/credentials.json

    nohup code/.venv/bin/shoal up --data data < /dev/null > up.log 2>&1 &
    echo $! > pid
    until [ -e data/credentials.json ]; do
      kill -0 $! 2> /dev/null || { cat up.log; exit 1; }
      sleep 1
    done
    echo "shoal is ready. docs/remote.md says how to reach it and how to stop it."

# Left out, this would default to commands that stop and start Ray.
worker_start_ray_commands: []
