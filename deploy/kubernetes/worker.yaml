apiVersion: apps/v1
kind: Deployment
metadata:
  name: headway-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: headway-worker}
  template:
    metadata:
      labels: {app: headway-worker}
    spec:
      enableServiceLinks: false  # the Service headway-metrics would set HEADWAY_METRICS_PORT=tcp://...
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 60  # 10 s longer than HEADWAY_SHUTDOWN_GRACE
      containers:
        - name: worker
          image: headway
          args: [worker]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: headway, key: REDIS_PASSWORD}
            - {name: HEADWAY_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@headway-redis:6379/0"}
            - {name: HEADWAY_SHUTDOWN_GRACE, value: 50s}
          envFrom:
            - secretRef: {name: headway-notify}
            - secretRef: {name: headway-worker}
          startupProbe:
            exec:
              command: [headway, health, --live, worker]
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 24
          livenessProbe:
            exec:
              command: [headway, health, --live, worker]
            periodSeconds: 15
            timeoutSeconds: 10
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /home/headway}
            - {name: tmp, mountPath: /tmp}
            - {name: work, mountPath: /jobs}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        # Where jobs work by default. Not the ConfigMap, or each change to a job would replace the workers.
        - {name: work, emptyDir: {}}
