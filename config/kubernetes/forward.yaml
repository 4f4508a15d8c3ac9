apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamer-forward
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: streamer-forward}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamer-forward}
    spec:
      containers:
        - name: streamer
          image: streamer
          args: [forward, --config=/etc/streamer/streamer.toml]
          ports:
            - {name: metrics, containerPort: 9465}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
---
# For Prometheus, which must also find the pods that are not ready.
apiVersion: v1
kind: Service
metadata:
  name: streamer-forward
  labels: {app.kubernetes.io/name: streamer-forward}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: streamer-forward}
  ports:
    - {name: metrics, port: 9465, targetPort: metrics}
