apiVersion: apps/v1
kind: Deployment
metadata:
  name: headway-beat
spec:
  replicas: 1
  selector:
    matchLabels: {app: headway-beat}
  template:
    metadata:
      labels: {app: headway-beat}
    spec:
      enableServiceLinks: false  # the Service headway-metrics would set HEADWAY_METRICS_PORT=tcp://...
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      # A changed jobs file makes a new pod, which applies it. If the file is refused, the old pod stays.
      initContainers:
        - name: apply
          image: headway
          args: [apply]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: headway, key: REDIS_PASSWORD}
            - {name: HEADWAY_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@headway-redis:6379/0"}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /home/headway}
            - {name: jobs, mountPath: /jobs}
      containers:
        - name: beat
          image: headway
          args: [beat]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: headway, key: REDIS_PASSWORD}
            - {name: HEADWAY_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@headway-redis:6379/0"}
          startupProbe:
            exec:
              command: [headway, health, --live, beat]
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 24
          livenessProbe:
            exec:
              command: [headway, health, --live, beat]
            periodSeconds: 15
            timeoutSeconds: 10
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /home/headway}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: jobs
          configMap: {name: headway-jobs}
