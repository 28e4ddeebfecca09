# kubectl apply --kustomize deploy
# Needs .env, worker.env and notify.env beside it; see docs/containers-and-services.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: headway

images:
  - name: headway
    newName: registry.example.com/headway  # where you pushed the image
    newTag: 0.1.0

resources:
  - kubernetes/namespace.yaml
  - kubernetes/redis.yaml
  - kubernetes/beat.yaml
  - kubernetes/monitor.yaml
  - kubernetes/worker.yaml
  - kubernetes/flower.yaml

# Each name gets a hash of the contents, so a change replaces just the pods that use it.
configMapGenerator:
  - name: headway-jobs
    files: [jobs/headway.toml]  # list each prompt_file too
  - name: headway-redis
    files: [redis.sh]
secretGenerator:
  - name: headway
    envs: [.env]
  - name: headway-worker
    envs: [worker.env]
  - name: headway-notify
    envs: [notify.env]
