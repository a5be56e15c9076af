apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "tranche.operator" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tranche.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "tranche.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tranche.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "tranche.operator" . }}
      enableServiceLinks: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tranche.selector" . | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ include "tranche.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [tranche, operator]
          env:
            - {name: TRANCHE_IMAGE, value: {{ include "tranche.image" . | quote }}}
            - {name: TRANCHE_IMAGE_PULL_POLICY, value: {{ .Values.image.pullPolicy }}}
            - {name: TRANCHE_LOG_LEVEL, value: {{ .Values.logLevel }}}
            - {name: TRANCHE_HEALTH_PORT, value: "8080"}
            - name: TRANCHE_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: TRANCHE_POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: health, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
