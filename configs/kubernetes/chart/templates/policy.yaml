# A container has one class and one GPU. Without this policy, a container that asked for more would
# fail only once it had reached a node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-one-slot
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    # For each container, its amounts of gpuarb's resources.
    - name: slots
      expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([]))
          .map(c, c.?resources.?limits.orValue({}))
          .map(limits, limits.filter(name, name.startsWith('gpuarb.io/')).map(name, string(limits[name])))
  validations:
    - expression: variables.slots.all(amounts, amounts.filter(amount, amount != '0') in [[], ['1']])
      message: a container may ask for one slot of one gpuarb.io class
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}-one-slot
spec:
  policyName: {{ .Release.Name }}-one-slot
  validationActions: [Deny]
