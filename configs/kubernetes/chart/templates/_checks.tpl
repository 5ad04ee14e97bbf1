{{/* Refuses values with which no pod could get a slot, before Helm changes anything. */}}
{{- define "gpuarb.checkValues" }}
  {{- $_ := required "set image to the image that you built from the Containerfile" .Values.image }}

  {{- $slots := 0 }}
  {{- range .Values.config.classes }}
    {{- $slots = add $slots .slots }}
  {{- end }}
  {{- if not $slots }}
    {{- fail "no class in config.classes has slots, so no pod could ask for one" }}
  {{- end }}

  {{- /* `helm template` sees no cluster, and so finds no nodes. */}}
  {{- with .Values.runtimeClassName }}
    {{- if and (not (lookup "node.k8s.io/v1" "RuntimeClass" "" .)) (lookup "v1" "Node" "" "") }}
      {{- fail (printf "the cluster has no RuntimeClass %q: create it, or leave out runtimeClassName" .) }}
    {{- end }}
  {{- end }}
{{- end }}
