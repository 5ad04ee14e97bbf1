{{- if .Values.daemonSet }}
{{- include "gpuarb.checkValues" . }}
{{- $image := .Values.image }}
{{- $gate := printf "%s/gate" .Values.hostFolder }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
data:
  gpuarbd.json: {{ toPrettyJson .Values.config | quote }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name | quote }}
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: gpuarb
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  template:
    metadata:
      labels: *labels
      annotations:
        kubectl.kubernetes.io/default-container: gpuarbd
        # A new configuration replaces the pods, one node at a time.
        gpuarb.io/config: {{ toJson .Values.config | sha256sum | quote }}
    spec:
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      {{- with .Values.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      # gpuarbd finds a client's pod by the client's pid and cgroup.
      hostPID: true

      initContainers:
        # Running programs have the old files mapped, so each file is replaced by renaming.
        - name: install-gate
          image: {{ quote $image }}
          command:
            - sh
            - -ec
            - cd /opt/gpuarb-gate; for file in *; do cp "$file" /gate/.new; mv /gate/.new "/gate/$file"; done
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: gate, mountPath: /gate}

      containers:
        - name: gpuarbd
          image: {{ quote $image }}
          command: [gpuarbd, --config, /etc/gpuarb/gpuarbd.json]
          terminationMessagePolicy: FallbackToLogsOnError
          # Only a privileged container gets the GPUs and the node's view of cgroups.
          securityContext: {privileged: true}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
          startupProbe:
            exec: {command: [gpuarbctl, status]}
            periodSeconds: 1
            timeoutSeconds: 10
            failureThreshold: 300
          # This probe also writes the metrics, which only gpuarbd's own container may read whole.
          readinessProbe:
            exec: {command: [gpuarbctl, metrics, -o, /metrics/gpuarb.prom]}
            periodSeconds: 15
            timeoutSeconds: 10
          volumeMounts:
            - {name: config, mountPath: /etc/gpuarb, readOnly: true}
            - {name: daemon, mountPath: /run/gpuarb}
            - {name: classes, mountPath: /run/gpuarb-classes}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            - {name: metrics, mountPath: /metrics}

        - name: device-plugin
          image: {{ quote $image }}
          command:
            - gpuarb-device-plugin
            - {{ printf "--gate=%s" $gate | quote }}
            - --registry=/registry
            {{- if .Values.nvidiaCdi }}
            - --nvidia-cdi
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: *unprivileged
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          volumeMounts:
            - {name: gate, mountPath: {{ quote $gate }}, readOnly: true}
            - {name: daemon, mountPath: /run/gpuarb, readOnly: true}
            - {name: registry, mountPath: /registry}

      volumes:
        - name: config
          configMap: {name: {{ quote .Release.Name }}}
        {{- range $name, $path := dict
            "gate" $gate
            "daemon" (printf "%s/daemon" .Values.hostFolder)
            "classes" "/run/gpuarb-classes"
            "pod-logs" "/var/log/pods"
            "metrics" .Values.metricsFolder
            "registry" (printf "%s/plugins_registry" .Values.kubeletFolder) }}
        - name: {{ $name }}
          hostPath: {path: {{ quote $path }}, type: DirectoryOrCreate}
        {{- end }}
{{- end }}
