apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "tranche.operator" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tranche.labels" . | nindent 4 }}
---
# Groups can be in any namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "tranche.operator" . }}
  labels: {{- include "tranche.labels" . | nindent 4 }}
rules:
  # patch is for the finalizer that deletionPolicy: Delete needs.
  - apiGroups: [tranche.dev]
    resources: [shardgroups]
    verbs: [list, watch, patch]
  - apiGroups: [tranche.dev]
    resources: [shardgroups/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, update, patch]
  # For their zones.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "tranche.operator" . }}
  labels: {{- include "tranche.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "tranche.operator" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "tranche.operator" . }}
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "tranche.operator" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tranche.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [tranche-operator]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "tranche.operator" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tranche.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "tranche.operator" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "tranche.operator" . }}
    namespace: {{ .Release.Namespace | quote }}
