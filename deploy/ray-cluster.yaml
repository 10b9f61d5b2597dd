# Machines on a private network that you reach by SSH. Fill in their addresses and your user, then, from the
# repository's root:
#   ray get-auth-token --generate
#   pip wheel --no-deps --wheel-dir dist . && cp constraints.txt dist/
#   ray up deploy/ray-cluster.yaml
#   ray dashboard deploy/ray-cluster.yaml     # a tunnel to the Jobs address, http://127.0.0.1:8265
cluster_name: segsweep
provider:
  type: local
  head_ip: 10.0.0.10
  worker_ips: [10.0.0.11, 10.0.0.12]
auth:
  ssh_user: YOUR_USER
auth_mode: token  # `ray up` copies your token to the nodes
max_workers: 2
file_mounts:
  ~/segsweep-dist: dist
setup_commands:
  - python3 -m venv ~/segsweep-env
  - ~/segsweep-env/bin/pip install --quiet --constraint ~/segsweep-dist/constraints.txt ~/segsweep-dist/segsweep-*.whl
  - ~/segsweep-env/bin/segsweep compile
head_start_ray_commands:
  - ~/segsweep-env/bin/ray stop
  - >-
    . ~/segsweep-env/bin/activate && RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ~/segsweep-env/bin/ray stop
  - . ~/segsweep-env/bin/activate && ray start --address=$RAY_HEAD_IP:6379
