apiVersion: v2
name: gpuarb
description: Shares each node's GPUs between pods, by classes with priorities, caps and memory limits
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">= 1.30.0-0"
