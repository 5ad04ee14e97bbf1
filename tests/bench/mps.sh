#!/bin/sh
# Runs a private NVIDIA MPS until its standard input, a socket, closes. So MPS is stopped gracefully
# even if the benchmark is killed. It first sends the folder of MPS's pipes, and then answers each
# line with the pids of MPS's servers.

control() {
    echo "$1" | timeout 20 nvidia-cuda-mps-control
}

servers() {
    control get_server_list | grep -ow '[0-9][0-9]*' | tr '\n' ' '
}

is_running() {
    grep -qs '^State:[[:space:]]*[^Z[:space:]]' "/proc/$1/status"
}

folder=$(mktemp -d /tmp/gpuarb-bench-mps.XXXXXX) || exit
export CUDA_MPS_PIPE_DIRECTORY="$folder" CUDA_MPS_LOG_DIRECTORY="$folder"
if ! nvidia-cuda-mps-control -d </dev/null; then
    rm -r "$folder"
    exit 1
fi

trap '' HUP INT PIPE TERM
echo "$folder" >&0
while read -r _; do
    printf '%s\n' "$(servers)" >&0
done

# A server keeps its context until it has exited, which may be after the answer to "quit".
pids=$(servers)
control quit || exit
tries=200
for pid in $pids; do
    while is_running "$pid"; do
        [ $((tries -= 1)) -gt 0 ] || exit
        sleep 0.05
    done
done
rm -rf "$folder"
