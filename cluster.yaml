# A Ray cluster on AWS. docs/operations.md says how to launch it.
# First create the stack in deploy/aws.yaml, then replace each REPLACE_ME below.
cluster_name: millsight
auth_mode: token
max_workers: 22
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  use_internal_ips: true  # launch from inside the VPC, or over a VPN
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it runs the driver, and no work
    node_config:
      <<: &node
        ImageId: REPLACE_ME  # Ubuntu 22.04 or later with the NVIDIA driver, such as AWS's Deep Learning Base GPU AMI
        SubnetIds: [REPLACE_ME]  # private, with a route to the package index
        SecurityGroupIds: [REPLACE_ME]  # the stack's SecurityGroup
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
      InstanceType: m7i.2xlarge
      IamInstanceProfile: {Name: millsight-head}
  cpu:
    max_workers: 20
    resources: {CPU: 16}
    node_config:
      <<: *node
      InstanceType: m7i.4xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: millsight-worker}
  gpu:
    max_workers: 2  # with 0, networks run on the CPU workers
    resources: {CPU: 48, GPU: 4}
    node_config:
      <<: *node
      InstanceType: g6.12xlarge
      IamInstanceProfile: {Name: millsight-worker}

# Nodes get the pinned dependencies alone. The code comes with each job.
file_mounts:
  ~/millsight/pyproject.toml: pyproject.toml
  ~/millsight/constraints.txt: constraints.txt

setup_commands:
  # At first boot the image rewrites its package sources and runs its own updates, which hold apt's locks.
  # apt's DPkg::Lock::Timeout does not wait for the lock that `update` needs, so this tries for 15 minutes.
  - cloud-init status --wait || true
  - >-
    for try in $(seq 180); do
    sudo apt-get update -qq && sudo DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes python3-venv && exit 0;
    sleep 5; done; exit 1
  - python3 -m venv ~/uv && ~/uv/bin/pip install --quiet uv==0.14.1
  - test -d ~/venv || ~/uv/bin/uv venv --python 3.14.8 ~/venv
  - cd ~/millsight && ~/uv/bin/uv pip install --python ~/venv -c constraints.txt -r pyproject.toml --extra aws --extra tdms
  - grep -q venv/bin/activate ~/.bashrc || echo 'source ~/venv/bin/activate' >> ~/.bashrc
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
