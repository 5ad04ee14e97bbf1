# The image that was built from the Containerfile, with its tag.
image: ""
imagePullSecrets: []

# gpuarbd's configuration, as in gpuarbd.json(5). Each class with slots becomes a resource.
#
#   config:
#     classes:
#       serving: {priority: 50, memory: 20GiB, slots: 2}
config: {}

# false installs only the admission policy, for nodes that run gpuarb from its packages.
daemonSet: true

# The nodes that have GPUs for gpuarb. Helm adds the labels that you give to this label.
nodeSelector:
  gpuarb.io/node: "true"
tolerations: []

# The RuntimeClass of NVIDIA's container runtime, unless that runtime is the nodes' default.
runtimeClassName: ""

# true names NVIDIA GPUs to the container runtime by CDI, not by NVIDIA_VISIBLE_DEVICES.
nvidiaCdi: false

# The kubelet's --root-dir.
kubeletFolder: /var/lib/kubelet

# The node's folder for the gate, gpuarbd's socket and gpuarbd's state. It must allow execution.
hostFolder: /var/lib/gpuarb-kubernetes

# The node's folder that node_exporter's textfile collector reads.
metricsFolder: /var/lib/prometheus/node-exporter
