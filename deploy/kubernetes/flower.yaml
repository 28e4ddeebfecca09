# Flower listens on the pod's loopback, and has no Service:
# kubectl --namespace headway port-forward deployment/headway-flower 5555
apiVersion: apps/v1
kind: Deployment
metadata:
  name: headway-flower
spec:
  replicas: 1
  selector:
    matchLabels: {app: headway-flower}
  template:
    metadata:
      labels: {app: headway-flower}
    spec:
      enableServiceLinks: false  # the Service headway-metrics would set HEADWAY_METRICS_PORT=tcp://...
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: flower
          image: headway
          args: [flower]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: headway, key: REDIS_PASSWORD}
            - {name: HEADWAY_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@headway-redis:6379/0"}
            - {name: HEADWAY_FLOWER_PORT, value: "5555"}
            - name: HEADWAY_FLOWER_AUTH
              valueFrom:
                secretKeyRef: {name: headway, key: HEADWAY_FLOWER_AUTH}
          startupProbe:
            exec:
              command: [python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck')"]
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 24
          livenessProbe:
            exec:
              command: [python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck')"]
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
