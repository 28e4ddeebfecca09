apiVersion: v1
kind: Namespace
metadata:
  name: headway
  labels:
    pod-security.kubernetes.io/enforce: restricted
