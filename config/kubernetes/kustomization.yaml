# The service and the forwarder. docs/deploy/kubernetes.md shows an overlay for this base.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - streamer.yaml
  - forward.yaml
patches:
  - path: pod.yaml
    target: {kind: Deployment}
# The generated name changes with the file, so a change of settings replaces the pods.
configMapGenerator:
  - name: streamer
    files: [streamer.toml]
