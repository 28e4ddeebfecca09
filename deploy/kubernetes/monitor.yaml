apiVersion: apps/v1
kind: Deployment
metadata:
  name: headway-monitor
spec:
  replicas: 1
  selector:
    matchLabels: {app: headway-monitor}
  template:
    metadata:
      labels: {app: headway-monitor}
    spec:
      enableServiceLinks: false  # the Service headway-metrics would set HEADWAY_METRICS_PORT=tcp://...
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: monitor
          image: headway
          args: [monitor]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: headway, key: REDIS_PASSWORD}
            - {name: HEADWAY_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@headway-redis:6379/0"}
            - {name: HEADWAY_METRICS_HOST, value: 0.0.0.0}
            - {name: HEADWAY_METRICS_PORT, value: "9808"}
            - name: HEADWAY_DEADMAN_URL
              valueFrom:
                secretKeyRef: {name: headway, key: HEADWAY_DEADMAN_URL, optional: true}
          envFrom:
            - secretRef: {name: headway-notify}
          startupProbe:
            exec:
              command: [headway, health, --live, monitor]
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 24
          livenessProbe:
            exec:
              command: [headway, health, --live, monitor]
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
---
apiVersion: v1
kind: Service
metadata:
  name: headway-metrics
  labels: {app: headway-monitor}
spec:
  selector: {app: headway-monitor}
  ports:
    - {name: metrics, port: 9808}
