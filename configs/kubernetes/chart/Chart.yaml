apiVersion: v2
name: gpuarb
description: Shares each node's GPUs between pods, by classes with priorities, caps and memory limits
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">= 1.30.0-0"
