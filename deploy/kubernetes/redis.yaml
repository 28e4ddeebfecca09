apiVersion: v1
kind: Service
metadata:
  name: headway-redis
spec:
  selector: {app: headway-redis}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: headway-redis
spec:
  serviceName: headway-redis
  replicas: 1  # a second would be a separate database, not a replica
  selector:
    matchLabels: {app: headway-redis}
  template:
    metadata:
      labels: {app: headway-redis}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.4
          command: [sh, /etc/headway/redis.sh]
          args: [--bind, 0.0.0.0, --port, "6379", --dir, /data]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: headway, key: REDIS_PASSWORD}
          readinessProbe:
            exec:
              command: [redis-cli, -e, -p, "6379", ping]
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:  # not a ping, which fails while Redis loads its data
            tcpSocket: {port: 6379}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: script, mountPath: /etc/headway}
      volumes:
        - name: script
          configMap: {name: headway-redis}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
